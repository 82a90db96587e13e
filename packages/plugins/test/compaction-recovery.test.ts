import { createAgent, memoryThread, readThread, resume, rewind, run, RunnerError, user } from 'pawl'
import { compaction } from 'pawl/plugins'
import { describe, expect, test } from 'vitest'
import { assistant, calling, chat, holds, largest, model, refusal, summariser, words } from './models.ts'
import { reloaded } from './restart.ts'

const system = (content) => ({ type: 'message', role: 'system', content })
const cut = (text) => ({ items: [assistant(text)], finishReason: 'length' })
const gapNote = 'could not be summarised'

function setUp(write, options = {}) {
  const [runner, writer, thread] = [model(() => 'Hi'), model(write), memoryThread()]
  const agent = createAgent({ runner, plugins: [compaction({ runner: writer, maxTokens: 2500, ...options })] })
  return { runner, writer, thread, say: (input) => run(agent, input, { thread }) }
}

describe('a summariser that will not take one old message', () => {
  test.each([
    ['filters it', () => ({ items: [assistant('Fragment')], finishReason: 'filtered' })],
    ['refuses it', () => Promise.reject(refusal())],
  ])('if it %s, every turn is answered and the model is told of the gap from then on', async (_what, balk) => {
    const { runner, thread, say } = setUp((request, count) => (holds(request, 'Q1.') ? balk() : `Summary ${count}.`))
    for (let turn = 0; turn < 60; turn++) expect((await say(`Q${turn}. ${words(60)}`)).text).toBe('Hi')
    expect(runner.requests.at(-1).items[0].content).toMatch(new RegExp(`Summary \\d+\\.[^]*${gapNote}`))
    expect(JSON.stringify([runner.requests, (await readThread(thread)).state])).not.toContain('Fragment')
    expect(largest(runner)).toBeLessThanOrEqual(2500)
  })

  test.each([
    ['writes nothing', () => ' '],
    ['is always cut short', () => cut('Fragment')],
    ['throws', () => Promise.reject(new Error('No'))],
  ])('if it %s, that turn fails with nothing lost and the next message is answered', async (_what, balk) => {
    const { runner, thread, say } = setUp((request) => (holds(request, 'Q1.') ? balk() : 'Summary.'))
    await expect(say([...chat(18), user('Now')])).rejects.toThrow()
    await expect(say(resume())).rejects.toThrow()
    expect((await say('Hello?')).text).toBe('Hi')
    expect(runner.requests[0].items[0].content).toContain(gapNote)
    expect(JSON.stringify([runner.requests, (await readThread(thread)).state])).not.toContain('Fragment')
  })
})

test.each([
  ['refuses everything', () => Promise.reject(refusal())],
  ['is down', () => Promise.reject(new RunnerError('Down', { kind: 'server', retryable: true }))],
])('a summariser that %s loses no history, however many turns fail', async (_what, fail) => {
  let isBroken = true
  const { runner, writer, say } = setUp(() => (isBroken ? fail() : 'Summary.'))
  await expect(say([...chat(18), user('Now')])).rejects.toThrow()
  await expect(say(resume())).rejects.toThrow()
  await expect(say('Hello?')).rejects.toThrow()
  isBroken = false
  writer.requests.length = 0
  await say('Again')
  expect(holds(writer.requests[0], 'Q0.')).toBe(true)
  expect(runner.requests.at(-1).items[0].content).toMatch(/Summary\.$/)
})

test.each([
  ['a fragment', () => cut('Fragment'), 0],
  ['only reasoning', () => ({ items: [{ type: 'reasoning', text: 'Fragment' }], finishReason: 'length' }), 0],
  ['nothing', () => ' ', 1],
])('a summariser that always writes %s gives way to excerpts, with a warning', async (_what, write, failures) => {
  const { runner, say } = setUp(write)
  const results = []
  for (let turn = 0; turn < 60; turn++) results.push(await say(`Q${turn}. ${words(60)}`).catch(() => undefined))
  const firstSummary = results.findIndex((result) => result?.warnings.length)
  expect(results[firstSummary].warnings).toMatchObject([{ code: 'summary_incomplete' }])
  expect(results.filter((result) => result?.text !== 'Hi')).toHaveLength(failures)
  expect(runner.requests.at(-1).items[0].content).toMatch(new RegExp(`Q0\\.[^]*${gapNote}`))
  expect(JSON.stringify(runner.requests)).not.toContain('Fragment')
  expect(largest(runner)).toBeLessThanOrEqual(2500)
})

test('a message that loses its middle is a warning, and an ordinary summary is not', async () => {
  const { say } = setUp(() => 'Summary.')
  expect((await say([...chat(18), user('Now')])).warnings).toEqual([])
  expect((await say(words(9000))).warnings).toMatchObject([{ code: 'history_clipped' }])
})

test('a summary that is cut short is asked for again in fewer words, and both calls are counted', async () => {
  const { runner, writer, say } = setUp((_, count) => (count === 1 ? cut(`Fragment ${words(90)}`) : 'Whole.'))
  const { usage } = await say([...chat(18), user('Now')])
  const [first, second] = writer.requests.map(({ instructions }) => Number(/\d+/.exec(instructions)))
  expect(second).toBeLessThanOrEqual(Math.min(first / 2, 46))
  expect(runner.requests[0].items[0].content).toMatch(/:\s+Whole\.$/)
  expect(usage.modelCalls).toBe(3)
})

test.each([
  ['a user message', (history) => [...history, user('Reminder.')]],
  ['a system message', (history) => [...history, system('Reminder.')]],
  ['two messages that keep changing', (history) => [...history, user(`Reminder ${history.length}.`), user('Go on.')]],
  ['a message after the task', (history) => history.toSpliced(1, 0, user('Reminder.'))],
])('when a hook adds %s, the task and the last step are kept, and each step is summarised once', async (_what, add) => {
  const runner = model((_, count) => (count < 30 ? calling('look', { count }, count) : 'Found'))
  const writer = summariser()
  const execute = ({ count }) => `R${count}. ${words(count % 7 ? 150 : 900)}`
  const agent = createAgent({
    runner,
    maxToolIterations: 30,
    tools: [{ name: 'look', parameters: {}, execute }],
    plugins: [
      { name: 'reminder', dynamicParams: ({ history }) => ({ history: add(history) }) },
      compaction({ runner: writer, maxTokens: 2500 }),
    ],
  })
  await run(agent, 'Find the key')
  runner.requests.forEach((request, step) => {
    expect(request.items).toContainEqual(user('Find the key'))
    expect([holds(request, 'Reminder'), holds(request, `R${step}.`)]).toEqual([true, step > 0])
  })
  const seen = JSON.stringify([...writer.requests, runner.requests.at(-1)].map(({ items }) => items))
  expect(seen.match(/R\d+\./g)).toEqual(Array.from({ length: 29 }, (_, at) => `R${at + 1}.`))
})

test('a long message is not summarised away because a reminder follows it', async () => {
  const runner = model(() => 'Hi')
  const dynamicParams = ({ history }) => ({ history: [...history, user('Reminder.')] })
  const agent = createAgent({ runner, dynamicParams, plugins: [compaction({ runner: summariser(), maxTokens: 2500 })] })
  const task = user(`Task. ${words(900)}`)
  await run(agent, [...chat(12), task])
  expect(runner.requests[0].items.slice(1)).toEqual([task, user('Reminder.')])
})

describe('a history that has lost items', () => {
  /** A hook in front of compaction leaves out what `hidden.test` matches, as the core does with refused turns. */
  function losing(runner, writer) {
    const hidden = { test: () => false }
    const hide = (request, next) => next({ ...request, items: request.items.filter((item) => !hidden.test(item)) })
    const plugins = [{ name: 'hide', wrapRunner: hide }, compaction({ runner: writer, maxTokens: 2500 })]
    const tools = [{ name: 'look', execute: () => `Bad. ${words(300)}` }]
    return { hidden, agent: createAgent({ runner, tools, plugins, maxToolIterations: 20 }) }
  }

  test('a summary of a turn that is gone gives way to the one before, with no new call to the summariser', async () => {
    let steps = 0
    const runner = model((request) => (holds(request, 'Bad') && steps++ < 15 ? calling('look', {}, steps) : 'Hi'))
    const writer = model((request) => (holds(request, 'Bad') ? 'Bad summary.' : 'Good summary.'))
    const { agent, hidden } = losing(runner, writer)
    const { thread } = await run(agent, [...chat(18), user('Now')])
    await run(agent, 'Bad task', { thread })
    expect(holds(runner.requests.at(-1), 'Bad summary')).toBe(true)
    const summaries = writer.requests.length
    hidden.test = (item) => item.type !== 'message' || item.content === 'Bad task'
    await run(agent, 'Never mind', { thread: await reloaded(thread) })
    expect(JSON.stringify(runner.requests.at(-1).items)).toMatch(/Good summary[^]*Never mind/)
    expect([holds(runner.requests.at(-1), 'Bad'), writer.requests.length]).toEqual([false, summaries])
  })

  test('an equal answer that has moved into the place where a summary ended hides nothing', async () => {
    const [runner, writer] = [model(() => 'Hi'), summariser()]
    const { agent, hidden } = losing(runner, writer)
    const history = chat(18).map((item) => (item.role === 'user' ? item : assistant('Yes.')))
    const { thread } = await run(agent, [...history, user('Now')])
    hidden.test = ({ content }) => /^Q[23]\./.test(content)
    await run(agent, 'Again', { thread })
    expect(runner.requests[1].items.slice(0, -2)).toEqual(runner.requests[0].items)
  })
})

test.each([
  ['a 1 MB paste', [user(words(200_000))]],
  ['nine large pastes', Array.from({ length: 9 }, () => user(words(20_000)))],
  ['a huge opening system message', [system(words(200_000)), user('Hi')]],
])('after %s, later messages are answered within the limit', async (_what, input) => {
  for (const maxTokens of [300, 2500]) {
    const { runner, writer, say } = setUp(() => 'Summary.', { maxTokens })
    await say(input)
    for (const text of ['Never mind', 'Hello?']) {
      await say(text)
      expect(runner.requests.at(-1).items.at(-1)).toEqual(user(text))
    }
    expect(largest(runner, writer)).toBeLessThanOrEqual(maxTokens)
  }
})

test('a tokenizer is never given more of a huge text than it takes to pass the limit', async () => {
  let counted = 0
  const countTokens = (text) => ((counted += text.length), text.length / 4)
  await setUp(() => 'Summary.', { countTokens }).say(words(1_000_000))
  expect(counted).toBeLessThan(200_000)
})

test('a text that the tokenizer refuses is estimated, but a broken tokenizer is an error', async () => {
  function countTokens(text) {
    if (text.includes('<|endoftext|>')) throw new Error('Disallowed special token')
    return text.length / 4
  }
  expect((await setUp(() => 'Summary.', { countTokens }).say('What is <|endoftext|>?')).text).toBe('Hi')
  const broken = () => JSON.parse('')
  await expect(setUp(() => 'Summary.', { countTokens: broken }).say('Hi')).rejects.toThrow('JSON')
})

test("summaries are reported under the summariser's model, once, after a failed call and a restart", async () => {
  const answer = (name, inputTokens, cacheWriteTokens) => ({
    items: [assistant('Text.')],
    model: name,
    usage: { inputTokens },
    cacheWriteTokens,
  })
  const runner = model((_, count) => (count === 1 ? Promise.reject(new Error('down')) : answer('large', 100, 20)))
  const results = []
  const plugin = compaction({ runner: model(() => answer('small', 7, 3)), maxTokens: 2500 })
  const wrapRunner = async (...given) => results[results.push(await plugin.wrapRunner(...given)) - 1]
  const agent = createAgent({ runner, plugins: [{ ...plugin, wrapRunner }] })
  const failure = await run(agent, [...chat(18), user('Now')]).catch((error) => error)
  const { thread } = await run(agent, resume(), { thread: await reloaded(failure.result.thread) })
  await run(agent, 'Again', { thread })
  expect(results[0]).toMatchObject({ model: 'large', usage: { inputTokens: 107, modelCalls: 2, cacheWriteTokens: 23 } })
  expect(results.map(({ usageByModel }) => usageByModel)).toEqual([
    { small: expect.objectContaining({ inputTokens: 7, modelCalls: 1, cacheWriteTokens: 3 }) },
    undefined,
  ])
})

test.each([
  ['a short message', 'Forbidden'],
  ['a 1 MB paste', `Forbidden ${words(200_000)}`],
])(
  'after the model refuses %s for good, later turns are answered and older ones stay summarised',
  async (_what, text) => {
    const runner = model((request) => (holds(request, 'Forbidden') ? Promise.reject(refusal()) : 'Hi'))
    const writer = model((request) => (holds(request, 'Forbidden') ? 'Forbidden summary.' : 'Summary.'))
    const agent = createAgent({ runner, plugins: [compaction({ runner: writer, maxTokens: 2500 })] })
    const { thread } = await run(agent, [...chat(18), user('Now')])
    await expect(run(agent, text, { thread })).rejects.toThrow('Refused')
    for (let turn = 0; turn < 20; turn++) expect((await run(agent, words(60), { thread })).text).toBe('Hi')
    expect(writer.requests.filter((request) => holds(request, 'Q0.'))).toHaveLength(1)
  },
)

test("a turn's usageByModel bills the summariser and the agent apart", async () => {
  const answering = (name, inputTokens, cacheWriteTokens) =>
    model(() => ({ items: [assistant('Text.')], model: name, usage: { inputTokens }, cacheWriteTokens }))
  const plugins = [compaction({ runner: answering('small', 7, 3), maxTokens: 2500 })]
  const agent = createAgent({ runner: answering('large', 100, 20), plugins })
  expect((await run(agent, [...chat(18), user('Now')])).usageByModel).toMatchObject({
    small: { inputTokens: 7, cacheWriteTokens: 3, modelCalls: 1 },
    large: { inputTokens: 100, cacheWriteTokens: 20, modelCalls: 1 },
  })
})

test('after a rewind, the model sees no summary of the turns that were taken back', async () => {
  const { runner, say } = setUp((request) => (holds(request, 'Secret') ? 'Secret summary.' : 'Summary.'))
  await say([...chat(18), user('Now')])
  const { turnId } = await say('Secret')
  for (let turn = 0; turn < 20; turn++) await say(words(60))
  expect(holds(runner.requests.at(-1), 'Secret summary')).toBe(true)
  await say([rewind(turnId), user('Instead')])
  expect(runner.requests.at(-1).items).toEqual([...runner.requests[0].items, assistant('Hi'), user('Instead')])
})
