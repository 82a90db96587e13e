import { approve, asTool, createAgent, durableTool, memoryThread, readThread, resume, run, RunnerError } from 'pawl'
import { afterEach, beforeEach, expect, test, vi } from 'vitest'
import { call, scripted, spyTool } from '../support.ts'

const start = 1_800_000_000_000
const pass = (ms) => void vi.setSystemTime(Date.now() + ms)
const spanOf = ({ startedAt, endedAt }) => [startedAt - start, endedAt - start]

beforeEach(() => void vi.useFakeTimers({ now: start, toFake: ['Date'] }))
afterEach(() => void vi.useRealTimers())

/** Each of its responses takes 100 ms. */
function slow(...steps) {
  const respond = scripted(...steps)
  return async (request) => (pass(100), { ...(await respond(request)), model: 'slow' })
}

test('a turn, its steps and its calls have their times, in a sub-agent and across a wait', async () => {
  const refund = spyTool('refund', { approval: true }, (_input, ctx) => (pass(30), ctx.setState({ paid: 1 })))
  const billing = createAgent({ name: 'billing', runner: slow(call('refund')), tools: [refund] })
  const agent = createAgent({
    runner: slow(call('billing', { input: 'Go.' })),
    tools: [asTool(billing)],
    dynamicParams: ({ iterations, setState }) => void (iterations === 0 && setState({ greeted: true })),
  })
  const { thread, pending } = await run(agent, 'Refund me.')
  expect((await readThread(thread)).turns[0].endedAt).toBeUndefined()
  pass(5000)
  await run(agent, approve(pending[0].id, { by: 'm7' }), { thread })

  const [turn] = (await readThread(thread)).turns
  expect(spanOf(turn)).toEqual([0, 5430])
  expect(turn.steps.map((step) => [step.path, step.iteration, step.model, step.state, ...spanOf(step)])).toEqual([
    [[], 1, 'slow', { greeted: true }, 0, 100],
    [[], 2, 'slow', undefined, 5330, 5430],
    [['billing'], 1, 'slow', undefined, 100, 200],
    [['billing'], 2, 'slow', undefined, 5230, 5330],
  ])
  const [outer, inner] = turn.steps.flatMap(({ calls }) => calls)
  expect([spanOf(outer), spanOf(inner)]).toEqual([
    [100, 5330],
    [5200, 5230],
  ])
  expect(inner).toMatchObject({ askedAt: start + 200, decision: { by: 'm7', at: start + 5200 }, state: { paid: 1 } })
})

test("a durable tool's inner calls and sleeps have theirs", async () => {
  async function execute(_input, ctx) {
    await ctx.step('book', () => pass(40))
    await ctx.sleep('wait', 1000)
  }
  const agent = createAgent({ runner: slow(call('later')), tools: [durableTool({ name: 'later', execute })] })
  const [book, wait] = (await readThread((await run(agent, 'Go.')).thread)).turns[0].innerCalls
  expect(spanOf(book)).toEqual([100, 140])
  expect(wait).toMatchObject({ createdAt: start + 140, wakeAt: start + 1140, endedAt: undefined })
})

test('the time between a failed run and the next is no part of a step', async () => {
  const thread = memoryThread()
  const failing = () => Promise.reject(new RunnerError('Away.', { retryable: true }))
  await expect(run(createAgent({ runner: failing }), 'Go.', { thread })).rejects.toThrow('Away.')
  pass(60_000)
  await run(createAgent({ runner: slow() }), resume(), { thread })
  expect((await readThread(thread)).turns[0].steps.map(spanOf)).toEqual([[60_000, 60_100]])
})

test('what a hook set for a model call that failed is not put down to a step of the next turn', async () => {
  const thread = memoryThread()
  const failing = createAgent({
    runner: () => Promise.reject(new Error('The model is away.')),
    dynamicParams: ({ setState }) => void setState({ greeted: true }),
  })
  await run(failing, 'Hello', { thread }).catch(() => {})
  await run(createAgent({ runner: slow() }), 'Hello again', { thread })
  const { state, turns } = await readThread(thread)
  expect([state, turns[1].steps.map((step) => step.state)]).toEqual([{ greeted: true }, [undefined]])
})
