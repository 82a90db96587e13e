import { asTool, createAgent, memoryThread, readThread, run, tool } from 'pawl'
import { aiSdk } from 'pawl/ai-sdk'
import { anthropic } from 'pawl/anthropic'
import { gemini } from 'pawl/gemini'
import { fallback } from 'pawl/runner-kit'
import { describe, expect, test, vi } from 'vitest'
import { answer } from './gemini-support.ts'
import { apis, blockStream, bodyOf, failureOf, finishPart, modelOf, replying, sse } from './support.ts'

const overloaded = { type: 'error', error: { type: 'overloaded_error', message: 'Busy' } }
const atOnce = (events) => () => new Response(sse(events), { headers: { 'retry-after': '0' } })
const claude = (replies, options) => anthropic({ model: 'm', fetch: replying(...replies).fetch, ...options })
const text = (words) => ({ type: 'text', text: words })
const begun = (blocks = [text('So far')]) => {
  const events = blockStream(blocks).slice(0, -2)
  events[0].message.usage.input_tokens = 90_000
  return events
}

function hanging() {
  return bodyOf(
    (async function* () {
      yield sse(begun())
      await new Promise(() => {})
    })(),
  )
}

/** Runs a turn, and gives its result with the text that a listener who heeds `step.start` ends up with. */
async function listen(agent) {
  const events = []
  const result = await run(agent, 'Go', { onEvent: (event) => void events.push(event) })
  const steps = events.filter(({ type }) => type === 'step.start')
  const last = events.slice(events.findLastIndex(({ type, iteration }) => type === 'step.start' && iteration === 1))
  const shown = last.slice(
    0,
    last.findIndex(({ type }) => type === 'step.end'),
  )
  return {
    ...result,
    steps: steps.map(({ iteration }) => iteration),
    shown: shown.map((event) => (event.type === 'text.delta' ? event.delta : '')).join(''),
  }
}

test.each(apis)('$name: a failure in mid-stream is retried, and the step starts again', async ({ create, stream }) => {
  const { fetch } = replying(atOnce([...stream({ text: 'Half' }).slice(0, -2), overloaded]), stream({ text: 'Whole' }))
  expect(await listen(createAgent({ runner: create({ model: 'm', fetch }) }))).toMatchObject({
    text: 'Whole',
    shown: 'Whole',
    steps: [1, 1],
  })
})

test('a response that has begun a hosted call is neither retried nor handed to another runner', async () => {
  const { fetch, requests } = replying(
    atOnce([...begun([{ type: 'server_tool_use', id: 's', name: 'code_execution' }]).slice(0, 2), overloaded]),
  )
  const runner = anthropic({ model: 'm', fetch })
  expect(await failureOf(run(createAgent({ runner: fallback(runner, runner) }), 'Go'))).toMatchObject({
    kind: 'server',
  })
  expect(requests).toHaveLength(1)
})

describe('usage that the provider has reported counts', () => {
  test.each([
    ['the agent', (agent) => agent],
    [
      'a sub-agent',
      (agent) =>
        createAgent({
          runner: async () => ({ items: [{ type: 'tool_call', id: 'c', name: 'sub', arguments: '{"input":"Go"}' }] }),
          tools: [asTool(agent, { name: 'sub', description: 'Helps' })],
        }),
    ],
  ])('when %s is stopped', async (_who, wrap) => {
    const [stop, thread] = [new AbortController(), memoryThread()]
    const onEvent = ({ type }) => type === 'text.delta' && stop.abort()
    await failureOf(
      run(wrap(createAgent({ runner: claude([hanging]) })), 'Go', { thread, signal: stop.signal, onEvent }),
    )
    expect((await readThread(thread)).usageByModel.m.inputTokens).toBe(90_000)
  })

  test('when the connection drops for good', async () => {
    const { result } = await failureOf(run(createAgent({ runner: claude([atOnce(begun())], { retries: 1 }) }), 'Go'))
    expect(result.usage).toMatchObject({ inputTokens: 180_000, modelCalls: 2 })
  })

  test('for each attempt before the one that is answered, on whichever runner', async () => {
    const malformed = atOnce([
      { candidates: [{ finishReason: 'MALFORMED_FUNCTION_CALL' }], usageMetadata: { promptTokenCount: 100 } },
    ])
    const first = gemini({
      model: 'first',
      retries: 1,
      fetch: replying(malformed, malformed, answer({ text: 'No' })).fetch,
    })
    const { usageByModel } = await run(
      createAgent({ runner: fallback(first, claude([blockStream([text('ok')])])) }),
      'Go',
    )
    expect(usageByModel).toMatchObject({ first: { inputTokens: 200 }, m: { inputTokens: 1 } })
  })
})

describe('when Claude declines and another model takes over', () => {
  const hop = { type: 'fallback', from: { model: 'm' }, to: { model: 'next' } }
  const use = (id) => ({ type: 'tool_use', id, name: 'pay', input: {} })
  const thinking = { type: 'thinking', thinking: 'Hm', signature: 's' }
  const part = (id) => ({ type: 'tool-call', toolCallId: id, toolName: 'pay', input: '{}' })
  const words = (id, delta) => ({ type: 'text-delta', id, delta })
  const marker = { type: 'custom', kind: 'anthropic.fallback', providerMetadata: { anthropic: hop } }

  test.each([
    [
      'anthropic',
      () =>
        claude([
          blockStream([thinking, text('Pay'), use('declined'), hop, text('ing.'), use('served')], 'tool_use'),
          blockStream([text('Paid.')]),
        ]),
    ],
    [
      'aiSdk',
      () =>
        aiSdk(
          modelOf([
            [words('0', 'Pay'), part('declined'), marker, words('1', 'ing.'), part('served'), finishPart()],
            [finishPart()],
          ]),
        ),
    ],
  ])("%s runs only the second's calls, and the text is whole", async (_name, runner) => {
    const execute = vi.fn()
    const { items, shown, usageByModel } = await listen(
      createAgent({ runner: runner(), tools: [tool({ name: 'pay', execute })] }),
    )
    expect(execute.mock.calls.map(([, { toolCallId }]) => toolCallId)).toEqual(['served'])
    expect([items.find(({ type }) => type === 'message').content, shown]).toEqual(['Paying.', 'Paying.'])
    expect(items.some(({ type }) => type === 'reasoning')).toBe(false)
    expect(usageByModel).toHaveProperty('next')
  })

  test('the block goes back in its place', async () => {
    const { fetch, requests } = replying(blockStream([thinking, text('Os'), hop, text('lo')]))
    const agent = createAgent({ runner: anthropic({ model: 'm', fetch }) })
    await run(agent, 'More', { thread: (await run(agent, 'Go')).thread })
    expect(requests[1].body.messages[1].content).toEqual([text('Os'), hop, text('lo')])
  })
})
