import fc from 'fast-check'
import { asTool, createAgent, memoryThread, readThread, resume, run, RunnerError, user } from 'pawl'
import { compaction } from 'pawl/plugins'
import { mockRunner } from 'pawl/testing'
import { expect, onTestFinished, test, vi } from 'vitest'
import {
  assistant,
  calling,
  chat,
  done,
  expectPaired,
  largest,
  model,
  overflow,
  sizeOf,
  summariser,
  words,
} from './models.ts'
import { reloaded } from './restart.ts'

test('a long thread with restarts never passes the limit, summarises each turn once and loses nothing', async () => {
  const writer = summariser()
  const runner = model(({ items }, count) =>
    items.at(-1).type === 'tool_result' || count % 3
      ? `Answer. ${words(count % 50)}`
      : { items: [0, 1].map((at) => ({ type: 'tool_call', id: `c${count}_${at}`, name: 'look', arguments: '{}' })) },
  )
  const tools = [{ name: 'look', description: words(150), execute: () => words(90) }]
  const start = () => createAgent({ runner, tools, plugins: [compaction({ runner: writer, maxTokens: 3000 })] })
  let [agent, thread] = [start(), memoryThread()]
  for (let turn = 0; turn < 120; turn++) {
    if (turn % 50 === 49) [agent, thread] = [start(), await reloaded(thread)]
    await run(agent, `Q${turn}. ${words(30)}`, { thread })
  }
  expect(largest(runner, writer)).toBeLessThanOrEqual(3000)
  runner.requests.forEach(expectPaired)
  const questions = Array.from({ length: 120 }, (_, turn) => `Q${turn}.`)
  const summarisedThenShown = JSON.stringify([...writer.requests, runner.requests.at(-1)].map(({ items }) => items))
  expect(summarisedThenShown.match(/Q\d+\./g)).toEqual(questions)
  expect(JSON.stringify((await readThread(thread)).items).match(/Q\d+\./g)).toEqual(questions)
  expect(writer.requests.length).toBeLessThan(24)
  expect(writer.requests[5].items[0].content).toContain('Summary 5.')
})

test('a short thread is sent as it is, and nothing is stored', async () => {
  const [runner, writer] = [model(() => 'Hi'), summariser()]
  const { thread } = await run(
    createAgent({ runner, plugins: [compaction({ runner: writer, maxTokens: 2000 })] }),
    chat(3),
  )
  expect(runner.requests[0].items).toEqual(chat(3))
  expect([writer.requests, (await readThread(thread)).state]).toEqual([[], {}])
})

test('a summary and its usage outlive a failed model call and a restart, and the prompt stays the same', async () => {
  const writer = summariser()
  const runner = mockRunner().enqueueError(new Error('down')).enqueueResponse(done).enqueueResponse(done)
  const agent = () => createAgent({ runner, plugins: [compaction({ runner: writer, maxTokens: 2500 })] })
  const system = { type: 'message', role: 'system', content: 'Be brief.' }
  const failure = await run(agent(), [system, ...chat(18), user('Now')]).catch((error) => error)
  const resumed = await run(agent(), resume(), { thread: await reloaded(failure.result.thread) })
  const next = await run(agent(), 'Again', { thread: await reloaded(resumed.thread) })
  expect(writer.requests).toHaveLength(1)
  expect([resumed.usage, next.usage]).toMatchObject([{ modelCalls: 2, inputTokens: 10 }, { modelCalls: 1 }])
  const [first, second, third] = runner.requests.map(({ items }) => items)
  expect(first.slice(0, 2)).toEqual([system, user(expect.stringContaining('Summary 1.'))])
  expect([second, third.slice(0, -2)]).toEqual([first, first])
})

test('a summary is stored by the first append after it is made, so a crash just then does not repeat it', async () => {
  const [writer, thread] = [summariser(), memoryThread()]
  let survivor
  async function append(at, entries) {
    const isFirstAfterSummary = writer.requests.length > 0 && !survivor
    const isAppended = await thread.append(at, entries)
    if (isFirstAfterSummary) survivor = await reloaded(thread)
    return isAppended
  }
  const agent = createAgent({ runner: model(() => 'Hi'), plugins: [compaction({ runner: writer, maxTokens: 2500 })] })
  await run(agent, [...chat(18), user('Now')], { thread: { ...thread, append } })
  vi.setSystemTime(Date.now() + 60_000)
  onTestFinished(() => vi.useRealTimers())
  expect((await run(agent, resume(), { thread: survivor })).usage.modelCalls).toBe(2)
  expect(writer.requests).toHaveLength(1)
})

test('a huge result in the first step is clipped, with no summary of the one message before it', async () => {
  const runner = mockRunner().enqueueToolCall('look').enqueueResponse(done)
  const tools = [{ name: 'look', execute: () => words(30_000) }]
  await run(createAgent({ runner, tools, plugins: [compaction({ runner: mockRunner(), maxTokens: 2000 })] }), 'Go')
  expect(runner.requests[1].items).toMatchObject([user('Go'), {}, { output: expect.stringContaining('left out') }])
})

test('whatever the sizes and scripts of messages, calls, results and summaries, the limit holds', async () => {
  const text = fc
    .tuple(fc.constantFrom('word ', '漢字', 'слово ', '👨‍👩‍👧', '0f3a'), fc.constantFrom(1, 40, 400, 20_000))
    .map(([unit, count]) => unit.repeat(count))
  const step = fc.record({ calls: fc.constantFrom(1, 3, 60), argument: text, result: text })
  const turn = fc.record({ question: text, steps: fc.array(step, { maxLength: 2 }), answer: text })
  const property = fc.asyncProperty(fc.array(turn, { minLength: 1, maxLength: 3 }), text, async (turns, summary) => {
    const [runner, writer, thread] = [mockRunner(), model(() => summary), memoryThread()]
    const outputs = []
    const tools = [{ name: 'look', description: words(600), parameters: {}, execute: ({ at }) => outputs[at] }]
    const agent = createAgent({ runner, tools, plugins: [compaction({ runner: writer, maxTokens: 3000 })] })
    for (const { question, steps, answer } of turns) {
      for (const { calls, argument, result } of steps) {
        const at = outputs.push(calls > 3 ? result.slice(0, 40) : result) - 1
        const args = (call) => ({ at, argument: call ? '' : argument })
        runner.enqueueToolCalls(Array.from({ length: calls }, (_, call) => ({ name: 'look', args: args(call) })))
      }
      runner.enqueueResponse({ content: answer })
      expect((await run(agent, question, { thread })).status).toBe('done')
    }
    expect(largest(runner, writer)).toBeLessThanOrEqual(3000)
    runner.requests.forEach(expectPaired)
    const sent = [...runner.requests, ...writer.requests].flatMap(({ items }) => items)
    expect(sent.every(({ content = '', output = '' }) => `${content}${output}`.isWellFormed())).toBe(true)
  })
  await fc.assert(property, { seed: 6, numRuns: 25 })
})

test('a message that is too long by itself keeps its start and end, and the model is told', async () => {
  const [runner, writer] = [model(() => 'Hi'), summariser()]
  const message = `Start. ${words(900_000)} The question?`
  await run(createAgent({ runner, plugins: [compaction({ runner: writer, maxTokens: 2000 })] }), message)
  expect(runner.requests[0].items).toEqual([
    user(expect.stringMatching(/^Start[^]*characters left out[^]*question\?$/)),
  ])
  expect(writer.requests).toEqual([])
})

test('an image counts as a picture and not as its base64, and goes only when it cannot fit', async () => {
  const image = { type: 'image', url: `data:image/png;base64,${'A'.repeat(500_000)}` }
  const runner = model(() => 'Hi')
  const agent = createAgent({ runner, plugins: [compaction({ runner: summariser(), maxTokens: 4000 })] })
  await run(agent, user([image]))
  await run(agent, user([{ type: 'text', text: 'Compare' }, image, image, image]))
  expect(runner.requests.map(({ items }) => items[0].content)).toEqual([[image], 'Compare\n[3 attachments left out]'])
})

test("a cut within a long turn repeats the user's request, in a sub-agent too", async () => {
  const call = (count) => ({ items: [{ type: 'tool_call', id: `c${count}`, name: 'look', arguments: '{}' }] })
  const runner = model((_, count) => (count < 20 ? call(count) : 'Found'))
  const child = createAgent({ runner, maxToolIterations: 20, tools: [{ name: 'look', execute: () => words(210) }] })
  const parent = mockRunner().enqueueToolCall('child', { input: 'Find the key' }).enqueueResponse(done)
  const plugins = [compaction({ runner: summariser(), maxTokens: 2500 })]
  await run(createAgent({ runner: parent, tools: [asTool(child, { name: 'child' })], plugins }), 'Go')
  expect(largest(runner)).toBeLessThanOrEqual(2500)
  const { items } = runner.requests.at(-1)
  expect(items.slice(0, 3)).toMatchObject([
    { content: expect.stringContaining('Summary') },
    user('Find the key'),
    { type: 'tool_call' },
  ])
  expect(JSON.stringify(parent.requests[1].items)).not.toContain('Summary')
})

test('two compactions on one agent keep their summaries apart', async () => {
  const [runner, outer, inner, thread] = [model(() => 'Hi'), summariser(), summariser(), memoryThread()]
  const plugins = [compaction({ runner: outer, maxTokens: 5000 }), compaction({ runner: inner, maxTokens: 1500 })]
  const agent = createAgent({ runner, plugins })
  // Equal answers are what would let one take the other's summary for its own.
  const history = chat(60).map((item) => (item.role === 'user' ? item : assistant('Yes.')))
  await run(agent, [...history, user('Now')], { thread })
  const made = [outer.requests.length, inner.requests.length]
  await run(agent, 'Again', { thread })
  expect(made).not.toContain(0)
  expect([outer.requests.length, inner.requests.length]).toEqual(made)
})

test('a summary follows its place when another hook removes earlier items', async () => {
  const [runner, writer, thread] = [model(() => 'Hi'), summariser(), memoryThread()]
  const plugins = [compaction({ runner: writer, maxTokens: 2500 })]
  await run(createAgent({ runner, plugins }), [...chat(18), user('Now')], { thread })
  const dynamicParams = ({ history }) => ({ history: history.slice(4) })
  await run(createAgent({ runner, plugins, dynamicParams }), 'Again', { thread })
  expect(runner.requests[1].items.slice(0, -2)).toEqual(runner.requests[0].items)
})

test.each([
  overflow(),
  new RunnerError('Payload too large', { status: 413 }),
  new RunnerError('Request too large for gpt-4o on tokens per min', { kind: 'too_large', status: 429 }),
  new Error("400 This model's maximum context length is 8192 tokens"),
  new Error('prompt is too long: 210000 tokens > 200000 maximum'),
])('after "%s" even a short history is summarised, and the call is made again', async (error) => {
  const [runner, writer] = [mockRunner().enqueueError(error).enqueueResponse(done), summariser()]
  const agent = createAgent({ runner, plugins: [compaction({ runner: writer, maxTokens: 100_000 })] })
  expect((await run(agent, [user('Hi'), assistant('Hello'), user('Now')])).text).toBe('Done.')
  expect(runner.requests[1].items).toEqual([user(expect.stringContaining('Summary 1.')), user('Now')])
})

test('a limit set too high for both models is found by halving', async () => {
  const [runner, writer] = [model(() => 'Hi', 1500), summariser(1500)]
  const agent = createAgent({ runner, plugins: [compaction({ runner: writer, maxTokens: 100_000 })] })
  expect((await run(agent, [...chat(100), user('Now')])).text).toBe('Hi')
  expect(JSON.stringify(writer.requests)).toContain('Q0.')
})

test('an overflow that no summary can cure is thrown, and other errors are not retried', async () => {
  for (const [error, input] of [
    [overflow(), 'Hi'],
    [new RunnerError('Your plan lacks this context window', { kind: 'auth' }), chat(3)],
  ]) {
    const runner = mockRunner().enqueueError(error)
    const agent = createAgent({ runner, plugins: [compaction({ runner: summariser(), maxTokens: 2000 })] })
    await expect(run(agent, input)).rejects.toBe(error)
  }
})

test('a provider that counts more than the estimate is believed from then on', async () => {
  const runner = model((request) => ({ items: [assistant('Hi')], usage: { inputTokens: sizeOf(request) * 4 } }))
  const agent = createAgent({ runner, plugins: [compaction({ runner: summariser(), maxTokens: 6000 })] })
  const thread = memoryThread()
  for (let turn = 0; turn < 60; turn++) await run(agent, words(60), { thread })
  expect(largest(runner) * 4).toBeLessThanOrEqual(6000)
})

test('countTokens replaces the estimate', async () => {
  const [runner, writer] = [model(() => 'Hi'), summariser()]
  const agent = (countTokens) =>
    createAgent({ runner, plugins: [compaction({ runner: writer, maxTokens: 1000, countTokens })] })
  await run(
    agent(() => 1),
    chat(20),
  )
  expect(runner.requests[0].items).toHaveLength(40)
  await expect(
    run(
      agent(async () => 1),
      'Hi',
    ),
  ).rejects.toThrow('countTokens must return a number')
})

test('a long import whose summary fails halfway does not start over', async () => {
  const writer = model((_, count) => (count === 8 ? Promise.reject(new Error('down')) : `Summary ${count}.`))
  const agent = createAgent({ runner: model(() => 'Hi'), plugins: [compaction({ runner: writer, maxTokens: 1000 })] })
  const failure = await run(agent, [...chat(100), user('Now')]).catch((error) => error)
  expect(failure).toMatchObject({ plugin: 'compaction' })
  await run(agent, resume(), { thread: await reloaded(failure.result.thread) })
  expect(JSON.stringify(writer.requests).match(/Q0\./g)).toHaveLength(1)
})

test('an empty summary fails the turn, which can be resumed', async () => {
  const writer = mockRunner().enqueueResponse({ content: ' ' }).enqueueResponse({ content: 'Summary.' })
  const agent = createAgent({ runner: model(() => 'Hi'), plugins: [compaction({ runner: writer, maxTokens: 2500 })] })
  const failure = await run(agent, [...chat(18), user('Now')]).catch((error) => error)
  expect(failure.message).toContain('wrote no summary')
  const { text, usage } = await run(agent, resume(), { thread: failure.result.thread })
  expect([text, usage.modelCalls]).toEqual(['Hi', 3])
})

test('instructions and tools that leave no room are an error before any call, as are bad options', async () => {
  const runner = model(() => 'Hi')
  const tools = [{ name: 'look', description: words(3000) }]
  const agent = createAgent({ runner, tools, plugins: [compaction({ runner, maxTokens: 2000 })] })
  await expect(run(agent, chat(3))).rejects.toThrow(/1 tools take about \d+ tokens.*Raise it, or send fewer tools/)
  expect(runner.requests).toEqual([])
  expect(() => compaction({ maxTokens: 2000 })).toThrow('"runner" is missing')
  expect(() => compaction({ runner, maxTokens: 10 })).toThrow('at least 250')
})

test('a short request is not replaced by a longer note, however little room is left for it', async () => {
  const look = (count) => ({ items: [{ type: 'tool_call', id: `c${count}`, name: 'look', arguments: '{}' }] })
  const runner = model((_request, count) => (count < 6 ? look(count) : 'Shipped.'))
  const tools = [{ name: 'look', execute: () => words(40) }]
  const plugins = [compaction({ runner: summariser(), maxTokens: 500 })]
  const input = [user(words(30)), user(words(30)), user(words(30)), user('Ship order A-17 today.')]
  await run(createAgent({ runner, tools, plugins, maxToolIterations: 10 }), input)
  const shown = runner.requests.at(-1).items.map(({ content }) => content)
  expect(shown[0]).toContain('Summary')
  expect(shown).toContain('Ship order A-17 today.')
})

test('a long turn has its instructions counted once, and each result at most twice', async () => {
  const counted = []
  const countTokens = (text) => (counted.push(text), text.length / 4)
  const runner = model((_request, count) => (count <= 60 ? calling('look', {}, count) : 'Done.'))
  const writer = summariser()
  let looks = 0
  const agent = createAgent({
    runner,
    instructions: 'Be kind.',
    tools: [{ name: 'look', execute: () => `Result ${++looks}: ${words(60)}` }],
    plugins: [compaction({ runner: writer, maxTokens: 3000, countTokens })],
    maxToolIterations: 61,
  })
  await run(agent, 'Go')
  const timesCounted = (part) => counted.filter((text) => text.includes(part)).length
  expect(writer.requests.length).toBeGreaterThan(1)
  expect([timesCounted('Be kind.'), timesCounted('Result 3:')]).toEqual([1, 2])
})
