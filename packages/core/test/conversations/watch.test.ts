import { approve, ConfigError, createAgent, readThread, run, send, user, watch } from 'pawl'
import { expect, test, vi } from 'vitest'
import { afterCrash, collect, rejection } from '../support.ts'
import { backgroundDesk, begin, depths, desk, pass, pausedDesk, slowTool, soon, useFakeClock } from './desk.ts'

useFakeClock()

const types = (events) => events.map(({ type }) => type).join(' ')
const outline = (events) =>
  events
    .filter(({ type }) => type !== 'text.delta')
    .map(({ type, path, turnId, toolCallId }) => ({ type, path, turnId, toolCallId }))

test('an empty thread has no events', async () => {
  expect(await collect(watch(desk().thread))).toEqual([])
})

test("it gives the last turn from its start, with each step's text as one delta, and writes nothing", async () => {
  const { agent, thread } = desk()
  for (const text of ['one', 'two']) await run(agent, text, { thread, turnId: text })
  const append = vi.spyOn(thread, 'append')
  expect(await collect(watch(thread))).toMatchObject([
    { type: 'turn.start', turnId: 'two', input: [user('two')] },
    { type: 'step.start' },
    { type: 'text.delta', delta: 'Re: two' },
    { type: 'step.end' },
    { type: 'turn.end', result: { status: 'done', text: 'Re: two' } },
  ])
  expect(append).not.toHaveBeenCalled()
})

test.each(depths)(
  'it follows a running turn to its end with the events that the run had, %i sub-agents deep',
  async (depth) => {
    const ship = slowTool()
    const { agent, thread } = desk({ depth, tools: [ship.tool] })
    const live = []
    await begin(agent, 'ship', { thread, onEvent: (event) => live.push(event) })
    const watched = collect(watch(thread))
    await pass(60_000)
    ship.finish()
    expect(outline(await soon(watched))).toEqual(outline(live))
  },
)

test('after any position it gives exactly the events that follow, across turns', async () => {
  const { agent, thread, id } = await backgroundDesk({ depth: 1 })
  const [{ position }] = await collect(watch(thread))
  await run(agent, approve(id), { thread })
  await run(agent, 'refund 5', { thread })
  const all = await collect(watch(thread, { after: position }))
  expect(new Set(all.map(({ turnId }) => turnId)).size).toBe(3)
  for (const [index, event] of all.entries()) {
    expect(await collect(watch(thread, { after: event.position }))).toEqual(all.slice(index + 1))
  }
})

test('a pause ends it with the requests, and a later watch goes on from there', async () => {
  const { agent, thread, id } = await pausedDesk()
  const last = (await collect(watch(thread))).at(-1)
  expect(last).toMatchObject({ type: 'turn.end', result: { status: 'paused', pending: [{ id }] } })
  await send(thread, approve(id))
  expect(await collect(watch(thread, { after: last.position }))).toEqual([])
  await run(agent, approve(id), { thread })
  expect(types(await collect(watch(thread, { after: last.position })))).toBe(
    'tool.result step.end step.start text.delta step.end turn.end',
  )
})

test('it ends when the holder has died', async () => {
  const { agent, thread, hold } = desk()
  hold('hello')
  await begin(agent, 'hello', { thread })
  const remains = await afterCrash(thread)
  expect((await collect(watch(remains))).at(-1).result).toMatchObject({ status: 'stopped', reason: 'crashed' })
})

test('its signal ends it quietly, and the turn goes on', async () => {
  const { agent, thread, hold } = desk()
  hold('hello')
  await begin(agent, 'hello', { thread })
  const controller = new AbortController()
  const watched = collect(watch(thread, { signal: controller.signal }))
  await pass(1000)
  controller.abort()
  expect(types(await soon(watched, 0))).toBe('turn.start step.start text.delta')
  expect((await readThread(thread)).status).toBe('running')
})

test('with the run, it reads a few times a second at most, and only what is new', async () => {
  const { agent, thread, hold } = desk()
  hold('hello')
  await begin(agent, 'hello', { thread })
  const read = vi.spyOn(thread, 'read')
  void collect(watch(thread))
  await pass(9000)
  expect(read.mock.calls.length).toBeLessThan(30)
  expect(read.mock.calls.slice(1).filter(([from]) => !from)).toEqual([])
})

test('a position that it did not give is refused', async () => {
  await rejection(collect(watch(desk().thread, { after: 'start' })), ConfigError)
})

test('it gives no further event once its signal has aborted', async () => {
  const { agent, thread } = desk()
  await run(agent, 'hello', { thread })
  const controller = new AbortController()
  const types = []
  for await (const { type } of watch(thread, { signal: controller.signal })) {
    types.push(type)
    controller.abort()
  }
  expect(types).toEqual(['turn.start'])
})

test("a step's reasoning items are kept apart", async () => {
  const items = ['One.', '', 'Two.'].map((text) => ({ type: 'reasoning', text }))
  const { thread } = await soon(run(createAgent({ runner: async () => ({ items }) }), 'Think'))
  const events = await soon(collect(watch(thread)))
  expect(events.filter(({ type }) => type === 'reasoning.delta')).toMatchObject([{ delta: 'One.\n\nTwo.' }])
})
