import { setTimeout as sleep } from 'node:timers/promises'
import { approve, asTool, ConfigError, createAgent, readThread, run, tool } from 'pawl'
import { crashSweep } from 'pawl/testing'
import * as v from 'valibot'
import { expect, test } from 'vitest'

// Calls every tool once, then answers with how the calls ended.
async function runner({ items, tools }) {
  if (items.at(-1).type === 'tool_result') {
    const content = items.flatMap((item) => (item.type === 'tool_result' ? (item.code ?? item.output) : [])).join()
    return { items: [{ type: 'message', role: 'assistant', content }] }
  }
  const calls = tools.map(({ function: { name } }) => ({
    type: 'tool_call',
    id: name,
    name,
    arguments: '{"input":"x"}',
  }))
  return { items: calls }
}

const toolThat = (name, execute, options) => tool({ name, parameters: v.object({}), execute, ...options })

function shop(options) {
  const payments = []
  const pay = toolThat('pay', (_input, ctx) => payments.push(ctx.idempotencyKey) && 'paid', options)
  return { payments, agent: createAgent({ runner, tools: [pay] }), setup: () => void (payments.length = 0) }
}

test('a scenario is killed before and after every append, and resumed without waiting for its lease', async () => {
  const { agent, payments, setup } = shop()
  const trials = []
  const report = await crashSweep((thread) => run(agent, 'Pay', { thread, turnId: 'one' }), {
    setup,
    check: ({ text }, { crash }) => trials.push([crash && `${crash.when} ${crash.append}`, text, payments.length]),
  })
  expect(report).toEqual({ crashes: 8 })
  expect(trials).toEqual([
    [undefined, 'paid', 1],
    ['before 1', 'paid', 1],
    ['after 1', 'paid', 1],
    ['before 2', 'paid', 1],
    ['after 2', 'outcome_unknown', 0],
    ['before 3', 'outcome_unknown', 1],
    ['after 3', 'paid', 1],
    ['before 4', 'paid', 1],
    ['after 4', 'paid', 1],
  ])
})

test('an approval in a sub-agent survives every crash, with one key for an idempotent tool', async () => {
  const { agent: billing, payments, setup } = shop({ approval: true, idempotent: true })
  const agent = createAgent({ runner, tools: [asTool(billing, { name: 'billing' })] })
  const attempts = new Set()
  await crashSweep(
    async (thread) => {
      const result = await run(agent, 'Pay', { thread, turnId: 'one' })
      return result.status === 'paused' ? run(agent, approve(result.pending[0].id), { thread }) : result
    },
    {
      setup,
      async check({ text }, { thread }) {
        attempts.add(payments.length)
        expect([text, new Set(payments).size, (await readThread(thread)).decisions.length]).toEqual(['paid', 1, 1])
      },
    },
  )
  expect(attempts).toEqual(new Set([1, 2]))
})

test('a handler with no turnId is caught paying twice, and each such crash is listed', async () => {
  const { agent, payments, setup } = shop()
  const check = () => expect(payments.length).toBeLessThan(2)
  const error = await crashSweep((thread) => run(agent, 'Pay', { thread }), { setup, check }).catch((error) => error)
  expect(error.message.split('\n')).toEqual([
    'crashSweep: 3 of 8 checks failed.',
    ...['after append 3', 'before append 4', 'after append 4'].map(
      (point) => `- killed ${point} of 4: expected 2 to be less than 2`,
    ),
  ])
})

test('a handler that never resumes its turn is caught with no check', async () => {
  const { agent } = shop()
  const scenario = async (thread) => (await thread.read()).length > 0 || run(agent, 'Pay', { thread })
  await expect(crashSweep(scenario)).rejects.toThrow('after append 1 of 4: the scenario returned and left its turn')
})

test('a killed run neither retries a tool nor starts the next one', async () => {
  const killed = new Set()
  const late = []
  const note = (ctx) => killed.has(ctx.context) && late.push(ctx.toolCallId)
  const failing = (_input, ctx) => {
    note(ctx)
    throw new Error('busy')
  }
  const tools = [
    toolThat('flaky', failing, { retries: 1 }),
    toolThat('quick', (_input, ctx) => note(ctx)),
    toolThat('last', (_input, ctx) => note(ctx), { sequential: true }),
  ]
  const agent = createAgent({ runner, tools })
  await crashSweep((thread) => {
    const append = (at, entries) =>
      thread.append(at, entries).catch((error) => Promise.reject(killed.add(thread) && error))
    return run(agent, 'Go', { thread: { ...thread, append }, turnId: 'one', context: thread })
  })
  await sleep(300)
  expect(killed.size).toBeGreaterThan(8)
  expect(late).toEqual([])
})

test('a scenario that retries on any error is still killed', async () => {
  const { agent } = shop()
  const scenario = (thread) => run(agent, 'Pay', { thread, turnId: 'one' }).catch(() => scenario(thread))
  expect(await crashSweep(scenario)).toEqual({ crashes: 8 })
})

test('a scenario that fails unbroken gives its own error, and one that ignores its thread is refused', async () => {
  const { agent } = shop()
  const failure = new Error('no database')
  await expect(crashSweep(() => Promise.reject(failure))).rejects.toBe(failure)
  await expect(crashSweep(() => run(agent, 'Pay'))).rejects.toThrow('Pass its thread to run()')
  await expect(crashSweep(() => run(agent, 'Pay'), { verify() {} })).rejects.toThrow(ConfigError)
})

test('a check that gives false fails its trial', async () => {
  const { agent, payments, setup } = shop()
  const sweep = (turnId, check) => crashSweep((thread) => run(agent, 'Pay', { thread, turnId }), { setup, check })
  const paidOnceAtMost = async () => payments.length <= 1
  await sweep('one', paidOnceAtMost)
  await expect(sweep(undefined, paidOnceAtMost)).rejects.toThrow('killed after append 4 of 4: the check gave false')
  await expect(sweep('one', (_result, { crash }) => !!crash)).rejects.toThrow('the check gave false')
})
