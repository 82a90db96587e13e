import fc from 'fast-check'
import { asTool, cancel, createAgent, memoryThread, readThread, run, send, watch } from 'pawl'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { threadThrough, wait } from '../faulty-stores.ts'
import { afterCrash, call, collect, deferred, say } from '../support.ts'
import { begin, desk, elsewhere, pass, slowTool, soon, useFakeClock } from './desk.ts'

useFakeClock()

/** A model that writes what the test dictates. */
function dictated() {
  let request, done, text
  const runner = (given) => ((request = given), (text = ''), (done = deferred()).promise)
  const emit = (event) => (request.emit(event), pass())
  return {
    runner,
    write: (delta) => ((text += delta), emit({ type: 'text.delta', delta })),
    think: (delta) => emit({ type: 'reasoning.delta', delta }),
    restart: () => ((text = ''), emit({ type: 'restart' })),
    finish: (rest = '') => (done.resolve({ items: [say(text + rest)] }), pass()),
  }
}

async function answering(thread = memoryThread()) {
  const model = dictated()
  const { result } = await begin(createAgent({ runner: model.runner }), 'hello', { thread })
  return { model, thread, result }
}

/** Watches in the background. */
async function watching(thread, options) {
  const events = []
  const done = (async () => {
    for await (const event of watch(thread, options)) events.push(event)
  })()
  await pass()
  return { events, done, outline: () => events.map(({ type, delta }) => delta ?? type) }
}

/** What a page shows of the step that is being written: a repeated `step.start` clears it. */
const shownText = (events) =>
  events.reduce(
    (text, { type, delta }) => (type === 'step.start' ? '' : type === 'text.delta' ? text + delta : text),
    '',
  )

describe('Stop', () => {
  test.each([
    ['the same process at once', (thread) => thread, 0],
    [
      'a wrapped handle in the same process at once',
      (thread) => ({ ...thread, append: (...all) => thread.append(...all) }),
      0,
    ],
    ['another process within half a second', elsewhere, 400],
  ])('reaches a model that is silent from %s', async (_name, handleOn, ms) => {
    const { model, thread, result } = await answering()
    await model.write('One, two')
    await send(handleOn(thread), cancel())
    await pass(ms)
    expect(await readThread(thread)).toMatchObject({ reason: 'cancelled', partialText: 'One, two' })
    expect((await soon(result, 0)).reason).toBe('cancelled')
  })

  test('aborts the signal of a tool that is running', async () => {
    const ship = slowTool()
    const { agent, thread } = desk({ tools: [ship.tool] })
    await begin(agent, 'ship', { thread })
    await send(thread, cancel())
    await pass()
    expect(ship.tool.execute.mock.calls[0][1].signal.aborted).toBe(true)
  })
})

describe('a watch', () => {
  test('gets the words so far, then each word at once, and none twice when the step is stored', async () => {
    const { model, thread } = await answering()
    await model.think('Hm.')
    await model.write('One ')
    await model.write('two ')
    const { outline, done } = await watching(thread)
    await model.write('three ')
    expect(outline()).toEqual(['turn.start', 'step.start', 'Hm.', 'One two ', 'three '])
    await model.finish('four')
    await done
    expect(outline().slice(5)).toEqual(['four', 'step.end', 'turn.end'])
  })

  test('that rejoins after any event is given the step again, and ends with the same text', async () => {
    const { model, thread } = await answering()
    const { events, done } = await watching(thread)
    await model.write('One ')
    const rejoined = await watching(thread, { after: events.at(-1).position })
    expect(rejoined.outline()).toEqual(['step.start', 'One '])
    await model.finish('two')
    await done
    for (const [index, { position }] of events.entries()) {
      const rest = await collect(watch(thread, { after: position }))
      expect(shownText([...events.slice(0, index + 1), ...rest])).toBe('One two')
    }
  })

  test('begins the step again when the model does, or when the stored answer is another', async () => {
    const { model, thread } = await answering()
    const { outline } = await watching(thread)
    await model.write('One ')
    await model.restart()
    await model.write('Uno ')
    await model.restart()
    await model.finish('Eins')
    expect(outline().join()).toBe('turn.start,step.start,One ,step.start,Uno ,step.start,Eins,step.end,turn.end')
  })

  test("gets a sub-agent's words under its path", async () => {
    const model = dictated()
    const tools = [asTool(createAgent({ runner: model.runner }), { name: 'helper' })]
    const thread = memoryThread()
    await begin(createAgent({ runner: async () => ({ items: [call('helper', { input: 'Go' })] }), tools }), 'hi', {
      thread,
    })
    await model.write('Working')
    const { events } = await watching(thread)
    const { toolCallId } = events.find(({ type }) => type === 'tool.call')
    expect(events.at(-1)).toMatchObject({ type: 'text.delta', delta: 'Working', path: [toolCallId] })
  })

  test('never gets the words of a thread in another store that has the same id', async () => {
    const [mine, theirs] = [
      await answering({ ...memoryThread(), id: 'main' }),
      await answering({ ...memoryThread(), id: 'main' }),
    ]
    const { outline } = await watching(mine.thread)
    await theirs.model.write('Secret')
    await mine.model.write('Mine')
    expect(outline()).toEqual(['turn.start', 'step.start', 'Mine'])
  })

  test('that follows hears at once of a new turn, and leaves no timer when it goes', async () => {
    const { agent, thread } = desk()
    const controller = new AbortController()
    const { outline, done } = await watching(thread, { follow: true, signal: controller.signal })
    await soon(run(agent, 'hello', { thread }), 0)
    await pass()
    expect(outline()).toEqual(['turn.start', 'step.start', 'Re: hello', 'step.end', 'turn.end'])
    controller.abort()
    await done
    await pass()
    expect(vi.getTimerCount()).toBe(0)
  })

  test("shows each word once, however the store's hints are lost, delayed or repeated", async () => {
    const hints = fc.array(fc.nat(5), { maxLength: 12 })
    const property = fc.asyncProperty(hints, async (picks) => {
      const inner = memoryThread()
      const [snapshots, pending] = [[], []]
      let holder
      const live = {
        wait(subscriber, until) {
          if (subscriber.words) holder = subscriber
          return new Promise((resolve) => (subscriber.words || pending.push(resolve), until.then(resolve)))
        },
        readWords: async () => undefined,
      }
      const thread = { ...inner, append: Object.assign((...all) => inner.append(...all), { live }) }
      const { model } = await answering(thread)
      const { events, done } = await watching(elsewhere(thread))
      for (let word = 0; word < 6; word++) {
        await model.write(`${word} `)
        snapshots.push(structuredClone(holder.words()))
      }
      for (const pick of picks) {
        pending.pop()({ hasEntries: pick % 2 === 0, words: snapshots[pick] })
        await pass()
      }
      await model.finish('end')
      pending.pop()({ hasEntries: true, words: snapshots[0] })
      await done
      expect(events.filter(({ type }) => type === 'step.start')).toHaveLength(1)
      expect(shownText(events)).toBe('0 1 2 3 4 5 end')
    })
    await fc.assert(property, { seed: 27, numRuns: 30 })
  })
})

test("a step's words follow the results before them, though its run has not heard of a sent message", async () => {
  const thread = threadThrough((operation, kind) => (kind === 'append' ? wait(20).then(operation) : operation()))
  const ship = slowTool()
  const model = dictated()
  const runner = (request) =>
    request.items.length === 1 ? Promise.resolve({ items: [call('ship')] }) : model.runner(request)
  await begin(createAgent({ runner, tools: [ship.tool] }), 'hello', { thread })
  await pass(100)
  await send(elsewhere(thread.inner), 'And then?')
  const { outline } = await watching(thread)
  ship.finish()
  await pass(5)
  await model.write('Shipped')
  await pass(100)
  expect(outline().slice(-4)).toEqual(['tool.result', 'step.end', 'step.start', 'Shipped'])
})

test("a dead run's words are stored when a message supersedes its turn, so that every reader has them", async () => {
  const thread = await afterCrash((await answering()).thread)
  const [{ turnId }] = (await readThread(thread)).turns
  const steps = [{ turnId, path: [], iteration: 1, position: 0, reasoning: '', text: 'One, two' }]
  const live = { wait: (_subscriber, until) => until, readWords: async () => ({ writer: 'dead', steps }) }
  const append = Object.assign((...all) => thread.append(...all), { live })
  await soon(run(desk().agent, 'Go on', { thread: { ...thread, append } }))
  expect((await readThread(thread)).turns[0]).toMatchObject({ reason: 'superseded', partialText: 'One, two' })
})

/** A thread in what passes for a Worker, and the subscribers that have waited on it. */
function threadOnWorkers() {
  vi.stubGlobal('Cloudflare', {})
  onTestFinished(() => void vi.unstubAllGlobals())
  const [inner, subscribers] = [memoryThread(), []]
  const live = { wait: (subscriber, until) => (subscribers.push(subscriber), until), readWords: async () => undefined }
  const thread = { ...inner, append: Object.assign((...all) => inner.append(...all), { live }) }
  return { thread, subscribers }
}

test('on Workers, a follower whose request has vanished is forgotten, and one that is waiting is not', async () => {
  const { thread, subscribers } = threadOnWorkers()
  await watching(thread, { follow: true })
  const askVanished = vi.spyOn(subscribers[0], 'holder')
  vi.clearAllTimers()
  const { outline } = await watching(thread, { follow: true })
  await pass(31_000)
  const { model } = await answering(thread)
  await model.write('One')
  await pass(300)
  expect([outline().at(-1), askVanished.mock.calls]).toEqual(['One', []])
})

test('so is one whose request has vanished while it was busy with an event', async () => {
  const { thread, subscribers } = threadOnWorkers()
  const first = watch(thread, { follow: true }).next()
  await pass(0)
  await send(thread, 'Hello')
  await pass(300)
  expect((await first).value.type).toBe('inbox')
  const askVanished = vi.spyOn(subscribers[0], 'holder')
  await pass(31_000)
  await (await answering(thread)).model.write('One')
  expect(askVanished.mock.calls).toEqual([])
})
