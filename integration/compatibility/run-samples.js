// Runs the samples of a release's docs, in an app that has one version of Pawl, and prints what each of them did.
// A sample's `declare`d names are globals here. Its `fetch` reaches no network, and its `pg` the test's own server.
import { mkdirSync, writeFileSync } from 'node:fs'
import { format } from 'node:util'
import Database from 'better-sqlite3'
import { approve, createAgent, memoryThread, rawTool, readThread, run, send } from 'pawl'
import { sqlite } from 'pawl/storage'

let trace
const note = (...values) => void trace.push(format('%s', ...values))
const noting = (name, result) => async (first) => (note(name, JSON.stringify(first)), result)

const say = (content) => ({ items: [{ type: 'message', role: 'assistant', content }], model: 'my-model' })
const exampleOf = ({ type, properties = {} }) =>
  ({ string: 'Oran', number: 40 })[type] ??
  Object.fromEntries(Object.entries(properties).map(([name, schema]) => [name, exampleOf(schema)]))

/** Calls its first tool when it is asked for something, and repeats the result. */
async function runner({ items, tools }) {
  const last = items.at(-1)
  note('model sees', JSON.stringify(last.content ?? last.output ?? last.code))
  if (last.type === 'tool_result') return say(`${last.toolName}: ${last.ok ? 'ok' : last.code}`)
  if (last.content === 'WIN A PRIZE') return say('{"verdict":"spam"}')
  if (tools.length === 0 || !/refund|charged|compare|delete|who am|oran/i.test(last.content)) return say('Fine.')
  const { name, parameters } = tools[0].function
  return { items: [{ type: 'tool_call', id: 'call', name, arguments: JSON.stringify(exampleOf(parameters)) }] }
}

const toolNamed = (name, options) =>
  rawTool({ name, parameters: { type: 'object' }, execute: noting(name, 'ok'), ...options })
const agent = createAgent({ runner, tools: [toolNamed('refund', { approval: true })] })
const mcpClient = { listTools: async () => ({ tools: [] }), callTool: async () => ({ content: [] }) }

const standIns = {
  ...Object.fromEntries(
    [
      'search',
      'weather',
      'submit',
      'publish',
      'refund',
      'listInvoices',
      'remind',
      'readLog',
      'deleteAccount',
      'askUser',
    ].map((name) => [name, toolNamed(name)]),
  ),
  runner,
  cheaperRunner: runner,
  agent,
  writer: agent,
  billingTools: [toolNamed('invoice', { description: 'Find an invoice.' })],
  client: mcpClient,
  github: mcpClient,
  vertex: (modelId) => ({ specificationVersion: 'v2', provider: 'vertex', modelId, doStream() {} }),
  pay: noting('pay', 'receipt'),
  entraToken: async () => 'token',
  isAbusive: noting('isAbusive', false),
  findTicket: noting('findTicket', { tenant: 'acme', user: 'u1' }),
  signedIn: async () => ({ id: 'u1', isManager: false }),
  contextFor: () => ({ apiKey: 'key' }),
  manager: { name: 'manager', tenant: 'acme' },
  message: { id: 'message-1', text: 'Hello' },
  turnId: 'first',
  remainingMs: 60_000,
  signal: undefined,
  lastPosition: undefined,
}

const events = (...all) =>
  new Response(all.map((event) => `data: ${JSON.stringify(event)}\n\n`).join(''), {
    headers: { 'content-type': 'text/event-stream' },
  })

globalThis.fetch = async (request) => {
  const { host } = new URL(request.url ?? request)
  note('fetch', host)
  if (host === 'weather.example') return Response.json({ tempC: 21 })
  if (host.endsWith('googleapis.com')) {
    return events({ candidates: [{ content: { role: 'model', parts: [{ text: 'Hi' }] }, finishReason: 'STOP' }] })
  }
  const item = { type: 'message', id: 'm1', role: 'assistant', content: [{ type: 'output_text', text: 'Hi' }] }
  return events(
    { type: 'response.output_item.done', output_index: 0, item },
    { type: 'response.completed', response: { status: 'completed', output: [item] } },
  )
}

const begin = (message, thread = globalThis.thread) => run(agent, message, { thread, turnId: 'first' })
const threadForRequests = () => void (globalThis.thread = () => globalThis.store.thread('page'))
const ticket = () => globalThis.store.thread('["acme","7"]', { labels: { tenant: 'acme', user: 'u1', ticket: '7' } })

/** What must have happened before a sample. */
const before = {
  'conversations-3': async () => void (globalThis.requestId = (await begin('Refund me')).pending[0].id),
  'conversations-4': () => begin('Refund me'),
  'conversations-5': () => begin('Hello'),
  'conversations-6': () => begin('Hello'),
  'compaction-2': () => begin('Hello'),
  'http-2': threadForRequests,
  'http-chat-1': threadForRequests,
  'operating-2': () => begin('Refund me', ticket()),
  'operating-3': () => begin('Hello', ticket()),
  'operating-4': async () => send(ticket(), approve((await begin('Refund me', ticket())).pending[0].id)),
  'operating-6': () => begin('Hello', ticket()),
  'operating-7': () => begin('Hello', globalThis.store.thread('unlabelled')),
  async 'testing-3'() {
    const recorder = async (request) => (request.items.length === 1 ? runner(request) : say('It is 21 °C.'))
    const { thread } = await run(createAgent({ runner: recorder, tools: [standIns.weather] }), 'Weather in Oran?')
    mkdirSync('test')
    writeFileSync('test/oran.json', JSON.stringify(await thread.read()))
  },
}

async function post(handler, body) {
  const init = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) }
  const response = await handler(new Request('http://127.0.0.1/', init))
  return [response.status, (await response.text()).includes('Fine.')]
}
const uiMessage = { id: 't', messages: [{ id: 'm', role: 'user', parts: [{ type: 'text', text: 'Hi' }] }] }
const textOf = async (...args) => (await run(...args)).text

/** Uses what a sample exports. */
const after = {
  'deploying-2': ({ handler }) => handler({ threadId: 't', input: 'Hi' }, { getRemainingTimeInMillis: () => 60_000 }),
  'http-1': ({ POST }) => post(POST, uiMessage),
  'http-2': ({ handler }) =>
    post(handler, { threadId: 't', runId: 'r', messages: [{ id: 'm', role: 'user', content: 'Hi' }] }),
  'http-chat-1': ({ handler }) => post(handler, uiMessage),
  async 'operating-2'({ inbox, amend }) {
    const [{ ticket, request }] = (await inbox()).requests
    return (await amend(ticket, request.id, { dollars: 25 })).text
  },
  'operating-3': async ({ conversations }) => (await conversations('acme', 'u1')).conversations.map(({ id }) => id),
  'operating-4': ({ everyMinute }) => everyMinute(),
  'operating-5': ({ agent }) => textOf(agent, 'Hello', { context: { tenant: 'acme' } }),
  'operating-6': ({ erase }) => erase('acme', 'u1'),
  'recipes-1': ({ guardedAgent }) => textOf(guardedAgent(runner), 'Mine is 4242 4242 4242 4242'),
  'recipes-2': ({ askWithinHalfADollar }) => askWithinHalfADollar(runner, 'Why?'),
  'storage-4': ({ thread }) => textOf(agent, 'Hello', { thread: thread('own') }),
}

const print = process.stdout.write.bind(process.stdout)
console.log = process.stdout.write = note

const traces = {}
for (const name of process.argv.slice(2)) {
  traces[name] = trace = []
  const thread = memoryThread()
  const store = sqlite(new Database(':memory:'), { index: true })
  Object.assign(globalThis, standIns, { thread, store })
  try {
    await before[name]?.()
    const exported = await import(`./samples/${name}.js`)
    if (after[name]) note('gave', JSON.stringify(await after[name](exported)))
  } catch (error) {
    note('threw', String(error))
  }
  const { status, reason, pending } = await readThread(thread)
  if (status !== 'empty') note('thread', status, reason, pending.length)
  for (const row of (await store.list()).threads) note('row', row.id, row.status, JSON.stringify(row.labels))
}
// Some samples leave a connection open.
print(JSON.stringify(traces), () => process.exit())
