import { asTool, createAgent, memoryThread, readThread, resume, run, send, type Thread } from 'pawl'
import { describe, expect, test } from 'vitest'
import { lines, pass, soon, useFakeClock } from '../conversations/desk.ts'
import { threadThrough, wait } from '../faulty-stores.ts'
import { afterCrash, call, never, say, scripted, spyTool } from '../support.ts'

useFakeClock()

const tripMs = 100
const modelMs = 500

/** A thread on which every read and append takes one trip, half of it on the way there. */
const farThread = (inner?: Thread) =>
  threadThrough(async (operation) => {
    await wait(tripMs / 2)
    return operation().finally(() => wait(tripMs / 2))
  }, inner)

const slow = (runner) => async (request) => (await wait(modelMs), runner(request))

/** The trips on a turn's critical path: before its first model call, between each two, and after the last. */
async function tripsOf(steps, options, runOptions = {}) {
  const gaps = []
  let since = Date.now()
  const model = scripted(...steps)
  const runner = async (request) => {
    gaps.push(Date.now() - since)
    await wait(modelMs)
    since = Date.now()
    return model(request)
  }
  const running = run(createAgent({ runner, ...options }), 'go', { thread: farThread(), ...runOptions })
  await soon(
    running.then(() => gaps.push(Date.now() - since)),
    9000,
  )
  return gaps.map((ms) => Math.round(ms / tripMs))
}

const threeCalls = (name) => ['a', 'b', 'c'].map((id) => call(name, { id }, id))
const [write, look] = [() => spyTool('write'), () => spyTool('look', { readOnly: true })]
const watching = { name: 'watching', wrapTool: (_call, next) => next(), wrapRunner: (_request, next) => next() }

describe('the round trips on the critical path', () => {
  test.each([
    ['an answer alone', [], {}, [2, 1]],
    ['steps with an effect', [call('write'), call('write', {}, 'again')], { tools: [write()] }, [2, 1, 1, 1]],
    ['effects that start together', [threeCalls('write')], { tools: [write()] }, [2, 1, 1]],
    ['an approval hook', [threeCalls('write')], { tools: [spyTool('write', { approval: () => false })] }, [2, 2, 1]],
    ['read-only calls', [threeCalls('look'), call('look')], { tools: [look()] }, [2, 0, 0, 1]],
    ['read-only calls in hooks', [threeCalls('look')], { tools: [look()], plugins: [watching] }, [2, 0, 1]],
    [
      'read-only calls and a budget check',
      [threeCalls('look')],
      { tools: [look()], budget: { check: () => false } },
      [2, 1, 1],
    ],
    [
      'effects and a budget check',
      [threeCalls('write')],
      { tools: [write()], budget: { check: () => false } },
      [2, 1, 1],
    ],
    [
      'effects in hooks',
      [threeCalls('write')],
      { tools: [write()], plugins: [watching], dynamicParams() {} },
      [2, 1, 1],
    ],
    [
      'a sub-agent that only answers',
      [call('child', { input: 'hi' })],
      { tools: [asTool(createAgent({ name: 'child', runner: slow(scripted()) }))] },
      [2, 5, 1],
    ],
  ])('with %s', async (_, steps, options, trips) => {
    expect(await tripsOf(steps, options)).toEqual(trips)
    expect(await tripsOf(steps, options, { onEvent() {} })).toEqual(trips)
  })
})

describe('work that goes ahead of the store', () => {
  test('keeps the order of events, and reports a fact only once it is stored', async () => {
    async function eventsOn(thread, inner) {
      const seen = []
      const model = scripted([say('Looking.'), call('look')], call('write'))
      const runner = async (request) => (request.emit({ type: 'reasoning.delta', delta: 'Hm' }), slow(model)(request))
      const tools = [spyTool('look', { readOnly: true }, (_input, ctx) => ctx.progress(1)), write()]
      async function onEvent({ type, toolCallId }) {
        seen.push(type)
        const entries = await inner.read()
        if (type === 'tool.result') expect(entries.some(({ item }) => item?.toolCallId === toolCallId)).toBe(true)
      }
      await soon(run(createAgent({ runner, tools }), 'go', { thread, onEvent }))
      return seen
    }
    const [near, far] = [memoryThread(), farThread()]
    expect(await eventsOn(far, far.inner)).toEqual(await eventsOn(near, near))
  })

  test('never includes an effect, or a wrapTool hook around one', async () => {
    const thread = farThread()
    const stored = []
    const hasStart = async () => stored.push((await thread.inner.read()).some(({ type }) => type === 'start'))
    const plugins = [{ name: 'audit', wrapTool: async (_call, next) => (await hasStart(), next()) }]
    const agent = createAgent({ runner: scripted(call('write')), tools: [spyTool('write', {}, hasStart)], plugins })
    await soon(run(agent, 'go', { thread }))
    expect(stored).toEqual([true, true])
  })

  test.each([
    ['steer', ['user: go', 'result: sent', 'user: wait!', 'assistant: Re: wait!'], 3],
    ['wait', ['user: go', 'result: sent', 'assistant: Re: sent'], 2],
  ])('is asked again only if its append meets a steering message: %s', async (whileBusy, transcript, modelCalls) => {
    const thread = farThread()
    const tools = [spyTool('write', {}, () => send(thread.inner, 'wait!', { whileBusy }).then(() => 'sent'))]
    const runner = slow(({ items }) => {
      const last = items.at(-1)
      return { items: [last.content === 'go' ? call('write') : say(`Re: ${last.content ?? last.output}`)] }
    })
    const { usage } = await soon(run(createAgent({ runner, tools }), 'go', { thread }))
    expect(lines((await readThread(thread.inner)).items)).toEqual(transcript)
    expect(usage.modelCalls).toBe(modelCalls)
  })

  test('waits for the store in a run that has taken over, so that a read which kills its process is counted', async () => {
    let thread = memoryThread()
    const hang = spyTool('look', { readOnly: true }, never)
    const agent = createAgent({ runner: scripted(call('look')), tools: [hang] })
    void run(agent, 'go', { thread })
    await pass()
    thread = await afterCrash(thread)
    let starts
    hang.execute.mockImplementation(async () => (starts = (await thread.read()).filter(({ type }) => type === 'start')))
    await soon(run(agent, resume(), { thread: farThread(thread) }))
    expect(starts).toHaveLength(2)
  })
})

test('a result that comes after a renewal of the lease is stored at once, though another call still runs', async () => {
  const thread = memoryThread()
  const tools = [spyTool('quick', {}, () => wait(4000)), spyTool('endless', {}, never)]
  void run(createAgent({ runner: scripted([call('quick'), call('endless')]), tools }), 'go', { thread })
  await pass(4100)
  expect((await thread.read()).filter(({ type }) => type === 'result')).toHaveLength(1)
})
