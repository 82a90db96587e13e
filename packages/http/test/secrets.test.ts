import { asTool, createAgent, durableTool, tool } from 'pawl'
import { codeMode, quickjs } from 'pawl/code'
import { mockRunner } from 'pawl/testing'
import * as v from 'valibot'
import { describe, expect, test, vi } from 'vitest'
import { agui, ui } from './bodies.ts'
import { followAt } from './follower.ts'
import { createServer } from './server.ts'
import { shop, showAll, slowTool } from './shop.ts'

const parameters = v.object({})

/** An agent with a secret in each place that a page must not see. Its turn is held up once, after all of them. */
function secretive() {
  const { slow, started, release } = slowTool()
  const failing = tool({ name: 'failing', parameters, execute: () => Promise.reject(new Error('SECRET_error')) })
  const inner = tool({
    name: 'inner',
    parameters: v.object({ note: v.string() }),
    execute: (_input, ctx) => (ctx.progress('SECRET_progress'), 'SECRET_inner_output'),
  })
  const keeper = tool({
    name: 'keeper',
    parameters,
    execute(_input, ctx) {
      ctx.setState({ kept: 'SECRET_new_state' })
      ctx.warn({ code: 'odd', message: 'SECRET_warning' })
      return 'kept'
    },
  })
  const childModel = mockRunner()
    .enqueueToolCall('inner', { note: 'SECRET_sub_agent_call' })
    .enqueueResponse({ content: 'Helped.' })
  const thinking = {
    name: 'thinking',
    async wrapRunner(request: any, next: any) {
      request.emit({ type: 'reasoning.delta', delta: 'SECRET_sub_agent_thought' })
      const { items, ...rest } = await next(request)
      return { ...rest, items: [{ type: 'reasoning', text: 'SECRET_sub_agent_thought' }, ...items] }
    },
  }
  const child = createAgent({ runner: childModel, tools: [inner], plugins: [thinking] })
  const steps = durableTool({
    name: 'steps',
    description: 'Takes steps.',
    parameters,
    async execute(_input, ctx) {
      await ctx.step('first', () => 'SECRET_step')
      await ctx.call('second', inner, { note: 'SECRET_inner_call' })
      return 'stepped'
    },
  })
  const program = codeMode({ tools: [failing, inner], sandbox: quickjs() })
  const code = `tools.failing({}); console.log(await tools.inner({ note: '' }), 'SECRET'.concat('_log')); return 'ran'`
  const tools = [slow, failing, keeper, steps, program, asTool(child, { name: 'helper', description: 'Helps.' })]
  const app = shop(tools, { instructions: 'SECRET_instructions', initialState: { key: 'SECRET_state' } })
  app.model.enqueueToolCalls([
    ...['failing', 'keeper', 'steps'].map((name) => ({ name })),
    { name: 'helper', args: { input: 'Go' } },
    { name: 'run_code', args: { code } },
  ])
  app.model.enqueueToolCall('slow').enqueueResponse({ content: 'Done.' })
  return { app, started, release }
}

describe.each([agui, ui])('$name', ({ create, chat, message, approve }) => {
  /** All that a page is sent on each road: live, on joining, on following, in history, and on sending again. */
  async function everythingSent(options = {}) {
    const { app, started, release } = secretive()
    const identity = { caller: () => 'SECRET_caller', context: () => ({ key: 'SECRET_context' }) }
    const { handler, open, post, get, request } = createServer(create, { ...identity, ...options }, app)
    const hi = chat([message('Hi')])
    const live = await open(hi)
    await started
    const joined = await (create === ui.create
      ? request({}, 't/stream')
      : open({ ...hi, forwardedProps: { join: true } }))
    const { frames } = await followAt(handler)
    release()
    const texts = [await live.text(), await joined.text(), (await get()).text, (await post(hi)).text]
    await vi.waitUntil(() => frames.at(-1).status === 'done', 10_000)
    return { texts: [...texts, JSON.stringify(frames)] }
  }
  const secretsIn = (text: string) => [...new Set(text.match(/SECRET_\w+/g))].sort()

  test('by default a page is sent no secret', async () => {
    const { texts } = await everythingSent()
    for (const text of texts) {
      expect(secretsIn(text)).toEqual([])
      for (const shown of ['kept', 'stepped', 'Helped.', 'ran', 'The tool failed.', 'Done.'])
        expect(text).toContain(shown)
    }
  })

  test('a request and its decision name neither their caller nor who decided', async () => {
    const options = { caller: () => 'SECRET_caller', canDecide: () => ({ by: 'SECRET_manager' }) }
    const { model, post, get, view } = createServer(create, options)
    model.enqueueToolCall('refund', { dollars: 40 }).enqueueResponse({ content: 'Paid.' })
    const asking = [await post(chat([message('Hi')])), await get()]
    const deciding = [await post(approve((await view()).pending[0]!.id)), await get()]
    expect(secretsIn(JSON.stringify([asking, deciding]))).toEqual([])
    expect(secretsIn(JSON.stringify(await view()))).toEqual(['SECRET_caller', 'SECRET_manager'])
  })

  test('expose shows the work beneath calls, and still no error, log, state or warning', async () => {
    const { texts } = await everythingSent(showAll)
    const stored = ['inner_call', 'inner_output', 'step', 'sub_agent_call', 'sub_agent_thought'].map(
      (name) => `SECRET_${name}`,
    )
    for (const text of texts) {
      expect([...stored, 'SECRET_progress']).toEqual(expect.arrayContaining(secretsIn(text)))
      expect(secretsIn(text)).toEqual(expect.arrayContaining(stored.slice(0, -1)))
    }
  })
})
