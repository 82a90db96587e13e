import { tool } from 'pawl'
import { guard } from 'pawl/plugins'
import { describe, expect, test } from 'vitest'
import { agui, ui } from './bodies.ts'
import { createServer } from './server.ts'
import { shop } from './shop.ts'

const oddTexts = [
  '',
  ' ',
  '\0',
  '\ud800',
  '__proto__',
  'constructor',
  'x'.repeat(300),
  'u:edit:1',
  'u:input:0',
  '-1',
  '1e999',
]
const oddValues = ['', '\0\ud800', '__proto__', undefined, null, -1.5, [null], { toString: 1 }, 'DEEP']
const deep = '['.repeat(10_000) + ']'.repeat(10_000)

/** Copies of a body, each with one field replaced by an odd value. */
function* spoilt(body: any): Generator<unknown> {
  yield* oddValues
  if (typeof body !== 'object' || body === null) return
  for (const key of Object.keys(body)) {
    for (const value of spoilt(body[key])) yield Object.assign(Array.isArray(body) ? [] : {}, body, { [key]: value })
  }
}

/** A thread with an open approval and a client tool's call. Its model answers anything. */
async function waiting({ create, chat, message }: typeof ui | typeof agui) {
  const calls = [
    { type: 'tool_call', id: 'r', name: 'refund', arguments: '{"dollars":1}' },
    { type: 'tool_call', id: 'c', name: 'where', arguments: '{}' },
  ]
  const answer = [{ type: 'message', role: 'assistant', content: 'Fine.' }]
  let count = 0
  const runner = async () => ({ items: count++ === 0 ? calls : answer })
  const app = shop([tool({ name: 'where', client: true })], { runner, plugins: [guard({ input: (text) => text })] })
  const options = {
    canDecide: () => ({ amend: true }),
    edits: true,
    clientTools: true,
    caller: () => 'u1',
    onMessage() {},
  }
  const server = createServer(create, options, app)
  await server.post(chat([message('Hi')]))
  return { ...server, id: (await server.view()).pending[0]!.id }
}

const declared = {
  tools: [{ name: 'own', description: 'Mine.', parameters: { type: 'object', properties: { a: { type: 'string' } } } }],
  context: [{ description: 'Page', value: 'Home' }],
}
const stop = () => ({ threadId: 't', cancel: true, messageId: 'u' })
const uiParts = [
  { type: 'file', mediaType: 'image/png', url: 'data:image/png;base64,AA', filename: 'a.png' },
  { type: 'data-form', id: 'f', data: 1 },
]
const aguiPart = {
  type: 'image',
  source: { type: 'data', value: 'AA', mimeType: 'image/png' },
  metadata: { filename: 'a' },
}

describe.each([
  {
    ...ui,
    bodies: {
      'a message': () => ({
        ...ui.chat([ui.message('Before', 'e'), { id: 'n', role: 'user', metadata: 1, parts: uiParts }]),
        afterMessageIds: ['u'],
        senderTag: undefined,
        detach: true,
        messageId: undefined,
        ...declared,
      }),
      'another answer': () => ({
        ...ui.chat([ui.message('Hi'), ui.message('', 'u:reply', 'assistant')]),
        trigger: 'regenerate-message',
        messageId: 'u:reply',
      }),
      'an approval': (id: string) => ui.amend(id, { dollars: 2, currency: 'USD' }),
      'an output': () => ({
        ...ui.chat([]),
        decidedParts: [{ type: 'tool', toolCallId: 'c', state: 'output-available', output: 1, errorText: undefined }],
      }),
      'a Stop': stop,
    },
  },
  {
    ...agui,
    bodies: {
      'a message': () => ({
        ...agui.chat([{ id: 'n', role: 'user', metadata: 1, content: [aguiPart] }]),
        forwardedProps: { regenerate: false },
        ...declared,
      }),
      'an approval': (id: string) => agui.reply(id, { approved: true, reason: 'Fine', editedArgs: undefined }),
      'an output': () =>
        agui.chat([
          agui.message('Hi'),
          { id: 'r', role: 'reasoning' },
          { id: 'a', role: 'assistant', toolCalls: [{ id: 'c', function: { name: 'where' } }] },
          { id: 'o', role: 'tool', toolCallId: 'c', content: 'Oran', error: undefined },
        ]),
    },
  },
])('$name', (protocol) => {
  test.each(Object.entries(protocol.bodies))(
    "no odd field in %s is taken for the server's fault",
    async (_what, bodyFor) => {
      const faults: unknown[] = []
      for (const body of spoilt(bodyFor('REQUEST'))) {
        const { post, get, id, onError } = await waiting(protocol)
        await post(undefined, { body: JSON.stringify(body)?.replaceAll('REQUEST', id).replace('"DEEP"', deep) })
        await get()
        if (onError.mock.calls.length > 0) faults.push([JSON.stringify(body), String(onError.mock.calls[0]![0])])
      }
      expect(faults).toEqual([])
    },
  )

  test("no odd parameter of a query is taken for the server's fault", async () => {
    const { request, onError } = await waiting(protocol)
    const values = [
      ...oddTexts.map((text) => encodeURIComponent(text.toWellFormed())),
      '%',
      '%E0%A4',
      '9'.repeat(15),
      'u',
    ]
    for (const value of values) {
      const queries = [
        `?threadId=${value}`,
        `?threadId=t&last=${value}`,
        `?threadId=t&before=${value}`,
        `${value}/stream`,
      ]
      for (const query of queries.flatMap((each) => [each, `${each}&join`, `${each}&follow`])) {
        await (await request({}, query)).body?.cancel()
      }
    }
    expect(onError.mock.calls).toEqual([])
  })
})
