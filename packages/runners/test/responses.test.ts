import { content, createAgent, run } from 'pawl'
import { responses } from 'pawl/responses'
import * as v from 'valibot'
import { describe, expect, test } from 'vitest'
import {
  assistant,
  call,
  definition,
  failureOf,
  harness,
  outputMessage,
  outputStream,
  pdf,
  png,
  replying,
  result,
  saved,
  user,
} from './support.ts'

const { read, send } = harness('responses')
const reasoning = { type: 'reasoning', id: 'rs_1', summary: [], encrypted_content: 'sealed' }
const calling = { type: 'function_call', id: 'fc_1', call_id: 'a', name: 'look', arguments: '{}' }

describe('requests', () => {
  test('by default nothing is stored, reasoning is asked for, and tools are not strict', async () => {
    expect((await send({ instructions: 'Be brief.', tools: [definition()] })).body).toEqual({
      model: 'm',
      stream: true,
      store: false,
      include: ['reasoning.encrypted_content'],
      instructions: 'Be brief.',
      input: [user('Hi')],
      tools: [{ type: 'function', ...definition().function, strict: false }],
    })
  })

  test("another model's output goes as plain text and calls without an item id, and media stays in its result", async () => {
    const remote = { type: 'file', url: 'https://a.test/b.pdf' }
    expect(
      (await send({ items: [assistant('On it'), call('a'), result('a', content([png, pdf, remote]))] })).body.input,
    ).toEqual([
      assistant('On it'),
      { type: 'function_call', call_id: 'a', name: 'look', arguments: '{}' },
      {
        type: 'function_call_output',
        call_id: 'a',
        output: [
          { type: 'input_image', image_url: png.url, detail: 'auto' },
          { type: 'input_file', filename: 'a.pdf', file_data: pdf.url },
          { type: 'input_file', file_url: remote.url },
        ],
      },
    ])
  })

  test('body adds to include and text, and a cap is at least 16', async () => {
    const params = { maxOutputTokens: 1, outputSchema: definition().function.parameters }
    expect((await send({ params }, { body: { include: ['more'], text: { verbosity: 'low' } } })).body).toMatchObject({
      include: ['reasoning.encrypted_content', 'more'],
      text: { verbosity: 'low', format: { type: 'json_schema', name: 'output', strict: true } },
      max_output_tokens: 16,
    })
  })

  test('a subset of the tools leaves the hosted ones allowed', async () => {
    const { body } = await send(
      { tools: [definition()], params: { toolChoice: { allow: ['look'] } } },
      { body: { tools: [{ type: 'web_search', filters: {} }] } },
    )
    expect(body.tool_choice).toEqual({
      type: 'allowed_tools',
      mode: 'auto',
      tools: [{ type: 'function', name: 'look' }, { type: 'web_search' }],
    })
  })
})

describe('replay', () => {
  async function replay(output, edit = (items) => items, options = {}) {
    const { items } = await read(outputStream(output))
    return (await send({ items: edit(saved(items)) }, options)).body.input
  }
  const commentary = outputMessage('On it', { phase: 'commentary' })
  const idsOf = (input) => input.map(({ id }) => id)

  test('reasoning, phases and ids go back together, to their own server only', async () => {
    expect(await replay([reasoning, commentary, calling])).toMatchObject([reasoning, commentary, calling])
    expect(
      JSON.stringify(await replay([reasoning, commentary, calling], undefined, { baseURL: 'https://api.x.ai/v1' })),
    ).not.toMatch(/sealed|_1|phase/)
  })

  test('reasoning without encrypted content is dropped, with the ids that depend on it but not the phase', async () => {
    const input = await replay([{ ...reasoning, encrypted_content: null }, commentary, calling])
    expect(input).toEqual([
      { ...assistant('On it'), phase: 'commentary' },
      { ...calling, id: undefined },
    ])
  })

  test('reasoning and what followed it are never sent without each other', async () => {
    const without = (type) => (items) => items.filter((item) => item.type !== type)
    expect(idsOf(await replay([reasoning, commentary, calling], without('reasoning')))).toEqual([undefined, undefined])
    expect(idsOf(await replay([reasoning, commentary, calling], without('message')))).toEqual([undefined])
    expect(idsOf(await replay([commentary, reasoning]))).toEqual(['msg_1'])
  })

  test('reasoning goes back before a call that the server gave no item id', async () => {
    const sent = await replay([reasoning, { ...calling, id: undefined }])
    expect(sent.map(({ type }) => type)).toEqual(['reasoning', 'function_call'])
  })

  test('hosted items go back unchanged, except those that wait for the client', async () => {
    const search = { type: 'web_search_call', id: 'ws_1', status: 'completed', action: { type: 'search' } }
    const shell = [
      { type: 'shell_call', id: 'sh_1', call_id: 's' },
      { type: 'shell_call_output', id: 'sho_1', call_id: 's' },
    ]
    const waiting = [
      { type: 'apply_patch_call', id: 'apc_1', call_id: 'p' },
      { type: 'mcp_approval_request', id: 'mcpr_1' },
    ]
    // Earlier releases stored such items in place of failing.
    const { items } = await read(outputStream([search, ...shell]))
    const stored = waiting.map((item) => ({
      type: 'opaque',
      provider: { source: items[0].provider.source, data: { item } },
    }))
    expect((await send({ items: [...items, ...stored] })).body.input).toEqual([search, ...shell])
  })
})

describe('responses', () => {
  test('commentary after the final answer is not taken for a typed output, and is still sent back', async () => {
    const said = (text, phase) => outputMessage(text, { id: `msg_${phase}`, phase })
    const { fetch, requests } = replying(outputStream([said('{"a":1}', 'final_answer'), said('{"a":0}', 'commentary')]))
    const agent = createAgent({ runner: responses({ model: 'm', fetch }), output: v.object({ a: v.number() }) })
    const { output, thread } = await run(agent, 'Hi')
    expect(output).toEqual({ a: 1 })
    await run(agent, 'More', { thread })
    expect(requests[1].body.input[2]).toMatchObject({ role: 'assistant', phase: 'commentary', content: '{"a":0}' })
  })

  test('a typed output comes from the final answer, not from commentary', async () => {
    const output = [
      outputMessage('Thinking.', { phase: 'commentary' }),
      outputMessage('{"n":1}', { id: 'msg_2', phase: 'final_answer' }),
    ]
    const runner = responses({ model: 'm', fetch: replying(outputStream(output)).fetch })
    expect((await run(createAgent({ runner, output: v.object({ n: v.number() }) }), 'Hi')).output).toEqual({ n: 1 })
  })

  test.each([
    ['max_output_tokens', 'length'],
    ['content_filter', 'filtered'],
  ])('incomplete for %s means %s, and keeps a cut call cut', async (reason, finishReason) => {
    const events = outputStream([{ ...calling, pieces: ['{"q'] }], {
      status: 'incomplete',
      incomplete_details: { reason },
      output: [],
    })
    expect(await read(events.filter(({ type }) => type !== 'response.output_item.done'))).toMatchObject({
      finishReason,
      items: [{ arguments: '{"q' }],
    })
  })

  test.each([
    [[{ type: 'error', code: 'server_error', message: 'Flat' }], 'Flat'],
    [[{ type: 'error', error: { code: 'server_error', message: 'Nested' } }], 'Nested'],
    [outputStream([], { status: 'failed', error: { code: 'server_error', message: 'Failed' } }), 'Failed'],
    [JSON.stringify({ status: 'cancelled', output: [] }), 'cancelled'],
  ])('%j is an error', async (reply, said) => {
    expect(await failureOf(read(reply))).toMatchObject({ name: 'RunnerError', message: expect.stringContaining(said) })
  })

  const output = [
    reasoning,
    outputMessage('Hi', { pieces: ['H', 'i'] }),
    { ...calling, pieces: ['{', '}'] },
    { ...calling, id: 'fc_2', call_id: 'b' },
  ]
  const events = outputStream(output)
  test.each([
    ['without indexes', events.map(({ output_index, ...event }) => event)],
    [
      'with ids that change',
      events.map((event, at) => ({
        ...event,
        item_id: `id${at}`,
        item: event.item && { ...event.item, id: `id${at}` },
      })),
    ],
    ['without added events', events.filter(({ type }) => !type.endsWith('added'))],
    ['without done events', events.filter(({ type }) => !type.endsWith('done'))],
    ['without deltas', events.filter(({ type }) => !type.endsWith('delta'))],
    ['with no output in its last event', outputStream(output, { output: [] })],
    [
      'with one index for all, and only done events',
      outputStream(output, { output: [] })
        .filter(({ type }) => /done|completed/.test(type))
        .map((event) => ({ ...event, output_index: 0 })),
    ],
    ['with only its last event', events.slice(-1)],
    ['as plain JSON', JSON.stringify(events.at(-1).response)],
  ])('a response is read %s', async (_how, reply) => {
    const got = await read(reply)
    expect(got.items).toMatchObject([{ type: 'reasoning' }, assistant('Hi'), call('a'), call('b')])
    expect(got.events.flatMap(({ type, delta }) => (type === 'text.delta' ? delta : [])).join('')).toBe('Hi')
  })

  test('a call that is only ever added keeps the arguments it came with', async () => {
    const added = { type: 'response.output_item.added', item: { ...calling, arguments: '{"q":1}' } }
    expect((await read([added, { type: 'response.completed', response: {} }])).items).toMatchObject([
      call('a', '{"q":1}'),
    ])
  })

  test("a refusal is the model's answer", async () => {
    const { items } = await read(
      outputStream([outputMessage('', { content: [{ type: 'refusal', refusal: 'I cannot.' }] })]),
    )
    expect(items).toMatchObject([assistant('I cannot.')])
  })
})
