import * as v from 'valibot'

const say = (content) => ({ type: 'message', role: 'assistant', content })
const call = (name, input) => ({ type: 'tool_call', id: `call-${name}`, name, arguments: JSON.stringify(input) })
const usage = { inputTokens: 100, outputTokens: 10 }
const day = 24 * 3_600_000

/** Calls the tool that a message begins with, such as "refund A-17", repeats a result, and echoes anything else. */
async function model({ items, tools }) {
  const last = items.at(-1)
  const reply = (item) => ({ items: [item], usage, model: 'small' })
  if (last.type === 'tool_result') return reply(say(`${last.toolName}: ${last.ok ? last.output : last.code}`))
  const [name, ...words] = last.content.split(' ')
  const isTool = tools.some((offered) => offered.function.name === name)
  return reply(
    isTool ? call(name, name === 'transfer' ? {} : { input: words.join(' ') }) : say(`Heard: ${last.content}`),
  )
}

/**
 * The agent that wrote the sample databases, made with any version of Pawl. Each of its effects is added to `effects`,
 * and then waits for `afterEffect`.
 */
export function shop(pawl, { afterEffect = () => {}, runner = model, plugins = [] } = {}) {
  const { asTool, createAgent, durableTool, handoff, tool } = pawl
  const effects = []
  const parameters = v.object({ input: v.string() })
  const effect = (name, options) =>
    tool({
      name,
      parameters,
      async execute({ input }, { idempotencyKey, setState }) {
        effects.push({ name, idempotencyKey })
        setState({ [name]: input.slice(0, 20) })
        await afterEffect()
        return 'done'
      },
      ...options,
    })
  const refund = effect('refund', { approval: true })
  const billing = createAgent({ name: 'billing', runner: model, tools: [refund] })
  const tools = [
    refund,
    effect('ship'),
    effect('reserve', { idempotent: true }),
    effect('discount', { approval: true, approvalTtlMs: day }),
    tool({ name: 'ask', parameters, output: v.string() }),
    asTool(billing, { name: 'billing' }),
  ]
  // Release 0.1 has none of these.
  if (durableTool) {
    const returnItem = durableTool({
      name: 'return',
      parameters,
      async execute({ input: days }, ctx) {
        await ctx.call('label', effect('label'), { input: days })
        await ctx.sleep('cool-off', Number(days) * day)
        return ctx.call('credit', effect('credit'), { input: days })
      },
    })
    tools.push(
      returnItem,
      effect('cancel', { approval: true, background: true }),
      handoff(billing, { name: 'transfer' }),
    )
  }
  return { agent: createAgent({ name: 'shop', runner, tools, plugins }), effects }
}

/** The plugin that gave one thread its summary and its checkpoint. */
export const summarising = ({ compaction }) =>
  compaction({ runner: async () => ({ items: [say('They chatted.')] }), maxTokens: 3000, unload: true })

/** An id that is stored as a hash. */
export const longId = `"Zoë" 🧾 ${'x'.repeat(300)}`
