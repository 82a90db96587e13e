import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base'
import { asTool, ConfigError, createAgent, memoryThread, PluginError, readThread, run, user } from 'pawl'
import { aiSdk } from 'pawl/ai-sdk'
import { anthropic } from 'pawl/anthropic'
import { chat } from 'pawl/chat'
import { gemini } from 'pawl/gemini'
import { otel } from 'pawl/otel'
import { guard } from 'pawl/plugins'
import { responses } from 'pawl/responses'
import { mockRunner } from 'pawl/testing'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import { call, codes, rejection, say, scripted, spyTool } from '../../core/test/support.ts'
import { candidate } from '../../runners/test/gemini-support.ts'
import { blockStream, chunk, finishPart, modelOf, outputMessage } from '../../runners/test/support.ts'
import { outputStream, png, replying } from '../../runners/test/support.ts'

const pieces = ['Your card is 4242 42', '42 4242 ', '4242, thanks.']
const whole = pieces.join('')
const redact = (text) => text.replace(/(?:\d ?){15}\d/g, '[card]')
const refuse = (text) => (redact(text) === text ? text : { blocked: 'I cannot say that.' })
const cited = { url: 'https://bank.example/cards', title: 'Cards' }

function overHttp(create, reply) {
  const { fetch, requests } = replying(reply)
  return { runner: create({ model: 'm', retries: 0, fetch }), requests }
}

/** Each provider says the card in pieces, with whatever makes its runner keep data beside the text. `cut` loses the ending. */
const providers = {
  chat: (cut) =>
    overHttp(chat, [...pieces.map((content) => chunk({ content })), ...(cut ? [] : [chunk({}, 'stop'), '[DONE]'])]),
  responses(cut) {
    const content = [{ type: 'output_text', text: whole, annotations: [{ type: 'url_citation', ...cited }] }]
    return overHttp(responses, outputStream([outputMessage(whole, { pieces, content })]).slice(0, cut ? -2 : undefined))
  },
  anthropic(cut) {
    const citations = [{ type: 'web_search_result_location', cited_text: whole, ...cited }]
    const blocks = pieces.map((text) => ({ type: 'text', text: '', citations, deltas: [{ type: 'text_delta', text }] }))
    return overHttp(anthropic, blockStream(blocks).slice(0, cut ? -2 : undefined))
  },
  gemini(cut) {
    const groundingMetadata = {
      groundingChunks: [{ web: { uri: cited.url } }],
      groundingSupports: [{ segment: { text: whole } }],
    }
    const ending = candidate([{ text: '', thoughtSignature: 'c2ln' }], 'STOP', { groundingMetadata })
    return overHttp(gemini, [...pieces.map((text) => candidate([{ text }])), ...(cut ? [] : [ending])])
  },
  aiSdk(cut) {
    const ending = [{ type: 'text-end', id: 't', providerMetadata: { any: { copy: whole } } }, finishPart()]
    const model = modelOf([
      [
        { type: 'text-start', id: 't' },
        ...pieces.map((delta) => ({ type: 'text-delta', id: 't', delta })),
        ...(cut ? [{ type: 'error', error: new Error('cut') }] : ending),
      ],
    ])
    return { runner: aiSdk(model, { retries: 0 }), requests: model.calls }
  },
}

/** Runs two turns, traced, and names the places in which any of the card's digits can be found. */
async function converse({ runner, requests }, guards, asSubAgent = false) {
  const exporter = new InMemorySpanExporter()
  const tracer = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).getTracer('test')
  // The tracer is listed last, where it would be nearest to the model.
  const plugins = [...guards, otel({ tracer, recordContent: true })]
  const parent = scripted(call('clerk', { input: 'Card?' }))
  const clerk = asTool(createAgent({ name: 'clerk', runner }), { history: 'keep' })
  const agent = createAgent(asSubAgent ? { runner: parent, tools: [clerk], plugins } : { runner, plugins })
  const [thread, events, results] = [memoryThread(), [], []]
  for (const message of ['Card?', 'Again?']) {
    results.push(await run(agent, message, { thread, onEvent: (event) => events.push(event) }).catch((error) => error))
  }
  const view = await readThread(thread)
  const places = {
    events,
    requests: [requests, parent.requests],
    spans: exporter.getFinishedSpans().map((span) => [span.attributes, span.events, span.status]),
    entries: await thread.read(),
  }
  const leaks = Object.keys(places).filter((place) => /4242[ ,]/.test(JSON.stringify(places[place])))
  const streamed = events.flatMap((event) => (event.type === 'text.delta' ? event.delta : []))
  return { leaks, results, view, streamed }
}

describe.each(Object.keys(providers))('a card number split across the deltas of %s', (name) => {
  const connect = providers[name]

  test('is everywhere without a guard', async () => {
    expect((await converse(connect(), [])).leaks).toEqual(['events', 'requests', 'spans', 'entries'])
  })

  test('is in no event, request, span or entry, which agree on what was said instead', async () => {
    const { leaks, results, view, streamed } = await converse(connect(), [guard({ output: redact })])
    const text = 'Your card is [card], thanks.'
    expect(leaks).toEqual([])
    expect([results[1].text, view.items.at(-1).content, ...streamed]).toEqual([text, text, text, text])
  })

  test('is nowhere when a sub-agent says it', async () => {
    const { leaks, results } = await converse(connect(), [guard({ output: redact })], true)
    expect(leaks).toEqual([])
    expect(results[1].toolResults[0].output).toBe('Your card is [card], thanks.')
  })

  test('is nowhere when it is blocked', async () => {
    const { leaks, results } = await converse(connect(), [guard({ output: refuse })])
    expect(leaks).toEqual([])
    expect(results[0]).toMatchObject({ status: 'stopped', reason: 'filtered', text: 'I cannot say that.' })
  })

  test('is not the partial text of a response that was cut', async () => {
    expect((await converse(connect(true), [])).view.partialText).toBe(whole)
    const { leaks, view } = await converse(connect(true), [guard({ output: redact })])
    expect([leaks, view.status, view.partialText]).toEqual([[], 'interrupted', undefined])
  })
})

describe('output', () => {
  test('a remark that responses() keeps after a typed answer is not stored unchecked', async () => {
    const answer = outputMessage('{"ok":true}', { phase: 'final_answer' })
    const { runner } = overHttp(
      responses,
      outputStream([answer, outputMessage(whole, { id: 'm2', phase: 'commentary' })]),
    )
    const agent = createAgent({ runner, output: v.object({ ok: v.boolean() }), plugins: [guard({ output: redact })] })
    const { output, thread } = await run(agent, 'Go')
    expect(output).toEqual({ ok: true })
    expect(JSON.stringify(await thread.read())).not.toContain('4242 ')
  })

  test('what passes keeps its provider data, and what is changed keeps its images and sources', async () => {
    const provider = { source: 'any', data: 'signature' }
    const parts = [...pieces.map((text) => ({ type: 'text', text })), png]
    const runner = scripted([
      { type: 'reasoning', text: 'Hm.', provider },
      { ...say('Hello.'), provider },
      { ...say(parts), provider, sources: [cited] },
    ])
    const { items } = await run(createAgent({ runner, plugins: [guard({ output: redact })] }), 'Go')
    expect(items).toEqual([
      { type: 'reasoning', text: 'Hm.', provider },
      { ...say('Hello.'), provider },
      { ...say([{ type: 'text', text: redact(whole) }, png]), sources: [cited] },
    ])
  })

  test("reasoning is held back and checked too, and the step's events keep their order", async () => {
    const seen = []
    async function runner({ emit }) {
      emit({ type: 'reasoning.delta', delta: whole })
      emit({ type: 'text.delta', delta: whole })
      emit({ type: 'tool.delta', toolCallId: 'look', toolName: 'look', delta: '{}' })
      seen.push('ended')
      return { items: [{ type: 'reasoning', text: whole }, say(whole), call('look')] }
    }
    const tools = [spyTool('look')]
    const agent = createAgent({ runner, tools, budget: { modelCalls: 1 }, plugins: [guard({ output: redact })] })
    await run(agent, 'Go', { onEvent: (event) => event.type.endsWith('delta') && seen.push(event.delta) })
    expect(seen).toEqual(['ended', redact(whole), redact(whole), '{}'])
  })

  test.each([
    ['changed', redact, { status: 'done', text: 'Fine.', warnings: [{ code: 'reasoning_left_out' }] }],
    ['blocked', refuse, { reason: 'filtered', text: 'I cannot say that.' }],
  ])("reasoning that is %s is in no event or entry, nor is its provider's copy", async (_what, output, expected) => {
    const events = []
    async function runner({ emit }) {
      for (const delta of pieces) emit({ type: 'reasoning.delta', delta })
      return { items: [{ type: 'reasoning', text: whole, provider: { source: 'any', data: whole } }, say('Fine.')] }
    }
    const agent = createAgent({ runner, plugins: [guard({ output })] })
    const result = await run(agent, 'Go', { onEvent: (event) => events.push(event) })
    expect(result).toMatchObject(expected)
    expect(JSON.stringify([events, await result.thread.read()])).not.toContain('4242 ')
  })

  test('a call of a response that began anew is not sent on with the new one', async () => {
    const seen = []
    async function runner({ emit }) {
      emit({ type: 'text.delta', delta: 'First.' })
      emit({ type: 'tool.delta', toolCallId: 'old', toolName: 'look', delta: '{}' })
      emit({ type: 'restart' })
      return { items: [say('Second.')] }
    }
    const agent = createAgent({ runner, plugins: [guard({ output: redact })] })
    await run(agent, 'Go', { onEvent: (event) => event.type.endsWith('delta') && seen.push(event.delta) })
    expect(seen).toEqual(['Second.'])
  })

  test('a blocked step runs none of its calls, and is still paid for', async () => {
    const pay = spyTool('pay')
    const runner = scripted([say('Fine.'), say(whole), call('pay')])
    const result = await run(createAgent({ runner, tools: [pay], plugins: [guard({ output: refuse })] }), 'Go')
    expect(result).toMatchObject({ text: 'I cannot say that.', usage: { inputTokens: 10 } })
    expect([codes(result), pay.execute.mock.calls]).toEqual([['cancelled'], []])
  })

  test('a second blocked answer is not taken for a provider that refuses the history', async () => {
    const runner = scripted(say(whole))
    const agent = createAgent({ runner, plugins: [guard({ output: refuse })] })
    const { thread } = await run(agent, 'Card?')
    await run(agent, 'Please?', { thread })
    expect(runner.requests).toHaveLength(2)
  })

  test.each([
    ['throws', () => Promise.reject(new Error('The classifier is down.'))],
    ['returns nothing', () => {}],
    ['returns a boolean', () => true],
  ])('a check that %s lets nothing through', async (_, output) => {
    const { leaks, results } = await converse(providers.chat(), [guard({ output })])
    expect(leaks).toEqual([])
    expect(results[0]).toBeInstanceOf(PluginError)
  })

  test('two guards both apply', async () => {
    const guards = [guard({ output: (text) => text.toUpperCase() }), guard({ output: redact })]
    expect((await converse(providers.chat(), guards)).streamed[0]).toBe('YOUR CARD IS [CARD], THANKS.')
  })
})

describe('input', () => {
  test('a message is changed before it is stored or sent, and keeps its images', async () => {
    const runner = scripted()
    const agent = createAgent({ runner, plugins: [guard({ input: redact })] })
    const { thread } = await run(agent, user([{ type: 'text', text: whole }, png]))
    expect(runner.requests[0].items).toEqual([user([{ type: 'text', text: redact(whole) }, png])])
    expect(JSON.stringify(await thread.read())).not.toContain('4242 ')
  })

  test('a check is given the context, and may block', async () => {
    const agent = createAgent({
      runner: scripted(),
      plugins: [guard({ input: async (_, ctx) => ({ blocked: ctx.context }) })],
    })
    const { thread, ...result } = await run(agent, 'Hi', { context: 'Closed.' })
    expect(result).toMatchObject({ status: 'stopped', reason: 'blocked', text: 'Closed.' })
    expect(await thread.read()).toEqual([])
  })

  test('a check that throws stores nothing', async () => {
    const thread = memoryThread()
    const agent = createAgent({ runner: scripted(), plugins: [guard({ input: () => JSON.parse('{') })] })
    await rejection(run(agent, whole, { thread }), PluginError)
    expect(await thread.read()).toEqual([])
  })

  test('with no output check, answers stream word by word', async () => {
    const runner = mockRunner().enqueueResponse({ content: 'One two' }).enqueueResponse({ content: '' })
    expect((await converse({ runner }, [guard({ input: redact })])).streamed).toEqual(['One ', 'two'])
  })
})

test.each([undefined, {}, { ouput: redact }, { output: /\d/ }])('guard(%o) is refused', (options) => {
  expect(() => guard(options)).toThrow(ConfigError)
})
