import fc from 'fast-check'
import { content, createAgent, run } from 'pawl'
import { anthropic } from 'pawl/anthropic'
import { describe, expect, test } from 'vitest'
import {
  ask,
  assistant,
  blockStream,
  call,
  definition,
  failed,
  failureOf,
  harness,
  pdf,
  png,
  replying,
  result,
  saved,
  user,
} from './support.ts'

const { read, send } = harness('anthropic')
const text = (value, more) => ({ type: 'text', text: value, ...more })
const thinking = (signature) => ({ type: 'thinking', thinking: '', signature })
const use = (id) => ({ type: 'tool_use', id, name: 'look', input: {} })
const search = { type: 'server_tool_use', id: 'srv_1', name: 'web_search', input: { query: 'x' } }
const found = { type: 'web_search_tool_result', tool_use_id: 'srv_1', content: [] }
const cache_control = { type: 'ephemeral' }
const refuse = (message) =>
  Response.json({ type: 'error', error: { type: 'invalid_request_error', message } }, { status: 400 })

describe('requests', () => {
  test('by default it caches, has a cap, and sends neither thinking nor sampling', async () => {
    expect((await send({ instructions: 'Be brief.', tools: [definition()] })).body).toEqual({
      model: 'm',
      stream: true,
      max_tokens: 16_384,
      cache_control,
      system: [text('Be brief.', { cache_control })],
      messages: [{ role: 'user', content: [text('Hi')] }],
      tools: [{ name: 'look', input_schema: definition().function.parameters }],
    })
  })

  test('caching can be turned off or made longer', async () => {
    expect((await send({ instructions: 'A' }, { cache: false })).text).not.toContain('cache')
    expect(
      (await send({ instructions: 'A' }, { body: { cache_control: { ...cache_control, ttl: '1h' } } })).text.match(
        /"1h"/g,
      ),
    ).toHaveLength(2)
  })

  test('results lead the next user message, and blank text is dropped', async () => {
    const system = (said) => ({ type: 'message', role: 'system', content: said })
    const results = [result('a', content([text(' '), png])), failed('b', 'No'), result('c', '')]
    const { body } = await send({
      items: [
        system('First'),
        user('Hi'),
        assistant(' \n'),
        call('a'),
        call('b'),
        call('c'),
        ...results,
        system('Later'),
        assistant(''),
        user('More'),
      ],
    })
    expect(body.system).toMatchObject([text('First')])
    expect(body.messages.slice(1)).toEqual([
      { role: 'assistant', content: [use('a'), use('b'), use('c')] },
      {
        role: 'user',
        content: [
          {
            type: 'tool_result',
            tool_use_id: 'a',
            content: [{ type: 'image', source: { type: 'base64', media_type: 'image/png', data: 'AAAA' } }],
          },
          { type: 'tool_result', tool_use_id: 'b', content: 'No', is_error: true },
          { type: 'tool_result', tool_use_id: 'c' },
          text('Later'),
          text('More'),
        ],
      },
    ])
  })

  test.each([
    [pdf.url, { type: 'base64', media_type: 'application/pdf', data: 'BBBB' }],
    ['https://a.test/b.pdf', { type: 'url', url: 'https://a.test/b.pdf' }],
    ['data:text/csv;charset=utf-8;base64,w6k=', { type: 'text', media_type: 'text/plain', data: 'é' }],
    ['data:,100%%20%C3%A9 é', { type: 'text', media_type: 'text/plain', data: '100% é é' }],
    ['data:application/zip;base64,AAAA', undefined],
    ['data:text/plain;base64,!', undefined],
  ])('the file %s is a document, or else a note', async (url, source) => {
    const [block] = (await send({ items: [user([{ type: 'file', url }])] })).body.messages[0].content
    expect(block).toEqual(source ? { type: 'document', source } : text('[A file could not be attached]'))
  })

  test.each(['text/csv', 'image/svg+xml'])('%s at a URL, which the API would refuse, is a note', async (mediaType) => {
    const { body } = await send({ items: [user([{ type: 'file', url: 'https://a.test/b', mediaType }])] })
    expect(body.messages[0].content).toEqual([text('[A file could not be attached. It is at https://a.test/b]')])
  })

  test('a history never ends with a prefill, and is never empty', async () => {
    for (const items of [[], [user('Hi'), assistant('So')]]) {
      expect((await send({ items })).body.messages.at(-1)).toEqual({ role: 'user', content: [text('Continue.')] })
    }
  })

  const manual = { body: { thinking: { type: 'enabled', budget_tokens: 20_000 } } }
  const serial = { body: { tool_choice: { type: 'auto', disable_parallel_tool_use: true } } }
  test.each([
    [{}, 'required', { type: 'any' }],
    [{ model: 'claude-opus-5-20260101' }, { name: 'look' }, { type: 'tool', name: 'look' }],
    [{}, { allow: ['look'] }, { type: 'auto' }],
    [{ model: 'claude-opus-5-5' }, 'required', { type: 'auto' }],
    [{ model: 'claude-fable-5-1' }, { name: 'look' }, { type: 'auto' }],
    [manual, 'required', { type: 'auto' }],
    [serial, 'required', { type: 'any', disable_parallel_tool_use: true }],
    [serial, 'none', { type: 'none' }],
  ])('with %j the choice %j is sent as %j', async (options, toolChoice, sent) => {
    expect((await send({ tools: [definition()], params: { toolChoice } }, options)).body.tool_choice).toEqual(sent)
  })

  test('the default cap is above a thinking budget, and a format keeps the effort', async () => {
    expect((await send({}, manual)).body.max_tokens).toBeGreaterThan(20_000)
    const { body } = await send(
      { params: { outputSchema: definition().function.parameters } },
      { body: { output_config: { effort: 'low' } } },
    )
    expect(body.output_config).toMatchObject({
      effort: 'low',
      format: { type: 'json_schema', schema: { additionalProperties: false } },
    })
  })
})

describe('responses', () => {
  async function replay(blocks, edit = (items) => items) {
    const { items } = await read(blockStream(blocks))
    return (await send({ items: [user('Hi'), ...edit(saved(items)), user('More')] })).body.messages[1]?.content
  }

  test.each([
    ['stop_sequence', 'stop'],
    ['max_tokens', 'length'],
    ['model_context_window_exceeded', 'length'],
    ['refusal', 'filtered'],
  ])('%s means %s', async (reason, finishReason) => {
    expect(await read(blockStream([use('a')], reason))).toMatchObject({ finishReason })
  })

  test('a response whose schema was not enforced is thrown away', async () => {
    expect(await failureOf(read(blockStream([use('a')], 'schema_enforcement_failed')))).toMatchObject({
      kind: 'protocol',
    })
  })

  test('a repeated start is ignored, and another message inside one is an error', async () => {
    const [start, ...rest] = blockStream([text('Hi')])
    expect((await read([start, start, ...rest])).items).toEqual([assistant('Hi')])
    expect(await failureOf(read([start, { ...start, message: { id: 'other' } }, ...rest]))).toMatchObject({
      kind: 'protocol',
    })
  })

  test('plain JSON is read', async () => {
    const got = await read(
      Response.json({ content: [text('Hi'), { ...use('a'), input: { q: 1 } }], stop_reason: 'max_tokens' }),
    )
    expect(got).toMatchObject({
      items: [assistant('Hi'), call('a', '{"q":1}')],
      finishReason: 'length',
      provider: 'anthropic',
    })
  })

  test('usage includes the cache, and a null does not overwrite it', async () => {
    const events = blockStream([])
    events[0].message.usage = { input_tokens: 1, cache_read_input_tokens: 10, cache_creation_input_tokens: 100 }
    events[1].usage = {
      input_tokens: 2,
      cache_read_input_tokens: null,
      output_tokens: 5,
      output_tokens_details: { thinking_tokens: 3 },
    }
    expect((await read(events)).usage).toEqual({
      inputTokens: 112,
      outputTokens: 5,
      cachedInputTokens: 10,
      cacheWriteTokens: 100,
      reasoningTokens: 3,
    })
  })

  test('cited blocks are one message, and go back as blocks unless its text was changed', async () => {
    const citation = { type: 'web_search_result_location', url: 'https://a.test' }
    const blocks = [text('It is '), text('so.', { deltas: [{ type: 'citations_delta', citation }] }), text('')]
    expect((await read(blockStream(blocks))).items).toMatchObject([assistant('It is so.')])
    expect(await replay(blocks)).toEqual([text('It is '), text('so.', { citations: [citation] })])
    expect(await replay(blocks, ([item]) => [{ ...item, content: 'Hidden' }])).toEqual([text('Hidden')])
  })

  test('a hosted call goes back with its input, unless it was abandoned', async () => {
    const streamed = { ...search, input: {}, deltas: [{ type: 'input_json_delta', partial_json: '{"query":"x"}' }] }
    expect(await replay([streamed, found, text('So')])).toEqual([search, found, text('So')])
    expect(await replay([text('So'), streamed])).toEqual([text('So')])
  })

  test.each([[[search]], [[search, found, text('So far')]], [[search, found, thinking('s')]]])(
    'a pause after %j goes on with no user turn added',
    async (blocks) => {
      const { fetch, requests } = replying(blockStream(blocks, 'pause_turn'), blockStream([text('Done')]))
      expect((await run(createAgent({ runner: anthropic({ model: 'm', fetch }) }), 'Hi')).text).toBe('Done')
      expect(requests[1].body.messages.slice(1)).toEqual([
        { role: 'assistant', content: blocks.filter(({ type }) => type !== 'thinking') },
      ])
    },
  )

  test('thinking goes back exactly, unless it is unsigned or nothing followed it', async () => {
    const streamed = {
      ...thinking(''),
      deltas: [
        { type: 'thinking_delta', thinking: 'Hm' },
        { type: 'signature_delta', signature: 's' },
      ],
    }
    const rest = [{ type: 'redacted_thinking', data: 'x' }, thinking('t'), text('So')]
    expect(await replay([streamed, ...rest])).toEqual([{ ...thinking('s'), thinking: 'Hm' }, ...rest])
    expect(await replay([thinking(''), text('So'), thinking('s')])).toEqual([text('So')])
  })
})

describe('thinking that is bound to what came before it', () => {
  /** Signs each thinking block with all that precedes it, and refuses a request in which that has changed. */
  function bindingModel() {
    const prefixes = []
    const refusals = []
    const prefixOf = ({ system, tools }, blocks) => JSON.stringify([system, tools, blocks])
    const server = replying(({ body }) => {
      const blocks = body.messages.flatMap((message) => message.content)
      if (
        blocks.some(({ signature }, at) => signature && prefixes[signature] !== prefixOf(body, blocks.slice(0, at)))
      ) {
        refusals.push(body)
        return refuse('Invalid `signature` in `thinking` block. The block is bound to a different conversation.')
      }
      const sign = (before) => thinking(String(prefixes.push(prefixOf(body, before)) - 1))
      const first = [sign(blocks), text('So')]
      return blockStream([...first, sign([...blocks, ...first]), use(`c${prefixes.length}`)], 'tool_use')
    })
    return { ...server, refusals }
  }

  /** Takes one step for each of `changes`, and gives the number of thinking blocks in each request. */
  async function steps(changes, model = 'claude-opus-5-5') {
    const { fetch, requests, refusals } = bindingModel()
    const history = [user('Hi')]
    for (const change of changes) {
      const { items } = await ask(
        anthropic({ model, fetch }),
        change({ instructions: 'A', tools: [definition()], items: saved(history) }),
      )
      history.push(...items, result(items.at(-1).id))
    }
    return { sent: requests.map((request) => request.text.split('"signature"').length - 1), refusals }
  }

  const same = (context) => context
  const changes = {
    instructions: (context) => ({ ...context, instructions: 'B' }),
    tools: (context) => ({ ...context, tools: [definition('find')] }),
    'a message': (context) => ({ ...context, items: context.items.with(0, user('Summary')) }),
    'an answer': (context) => ({
      ...context,
      items: context.items.map((item, at) => (at === 2 ? assistant('Edited') : item)),
    }),
    'earlier thinking': (context) => ({ ...context, items: context.items.filter((_item, at) => at !== 3) }),
  }

  test('all of it is sent while the conversation only grows, whatever the tool choice', async () => {
    const choose = (context) => ({ ...context, params: { toolChoice: 'none' } })
    expect(await steps([same, same, choose, same])).toEqual({ sent: [0, 2, 4, 6], refusals: [] })
  })

  test.each(Object.keys(changes))(
    'a change of %s drops the thinking before it, and keeps what comes after',
    async (what) => {
      const change = changes[what]
      expect(await steps([same, same, change, change, change])).toEqual({ sent: [0, 2, 0, 2, 4], refusals: [] })
    },
  )

  test('no sequence of changes is ever refused', async () => {
    await fc.assert(
      fc.asyncProperty(
        fc.array(fc.constantFrom(same, same, ...Object.values(changes)), { maxLength: 7 }),
        async (sequence) => {
          expect((await steps(sequence)).refusals).toEqual([])
        },
      ),
      { seed: 5, numRuns: 80 },
    )
  })

  test('an older model keeps its thinking, and a refusal is repaired by one request without any', async () => {
    expect((await steps([same, changes.tools, changes.tools], 'claude-sonnet-4-5')).sent.slice(0, 3)).toEqual([0, 2, 0])
  })

  test('a refused request that held no thinking is not sent again', async () => {
    const { fetch, requests } = replying(refuse('The block is bound to a different conversation.'))
    expect(await failureOf(ask(anthropic({ model: 'm', fetch })))).toMatchObject({ status: 400 })
    expect(requests).toHaveLength(1)
  })

  test.each([
    'Expected `thinking` or `redacted_thinking`, but found `tool_use`.',
    'A final `assistant` message must start with a thinking block.',
  ])("manual thinking is switched off if another model's tool loop is refused with: %s", async (message) => {
    const { fetch, requests } = replying(refuse(message), blockStream([text('ok')]))
    await ask(anthropic({ model: 'm', fetch, body: { thinking: { type: 'enabled', budget_tokens: 1024 } } }), {
      items: [user('Hi'), call('a'), result('a')],
    })
    expect(requests.map(({ body }) => body.thinking?.type)).toEqual(['enabled', undefined])
  })
})
