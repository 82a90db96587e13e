import { readdirSync, readFileSync } from 'node:fs'
import {
  approve,
  asTool,
  ConfigError,
  content,
  createAgent,
  deny,
  durableTool,
  memoryThread,
  record,
  run,
  send,
  tool,
  user,
} from 'pawl'
import { inspector } from 'pawl/inspect'
import { replayRunner } from 'pawl/testing'
import { afterEach, expect, test, vi } from 'vitest'
import { memoryStore } from '../../../examples/inspect/memory-store.ts'
import { call, say, scripted, spyTool } from '../../core/test/support.ts'

afterEach(() => {
  vi.useRealTimers()
  vi.restoreAllMocks()
})

const decode = (text) => text.replace(/&#(\d+);/g, (_all, code) => String.fromCharCode(code))
const textOf = (markup) =>
  decode(markup.replace(/<[^>]*>/g, ' '))
    .replace(/\s+/g, ' ')
    .trim()
const all = (markup, pattern) => [...markup.matchAll(pattern)].map(([, found]) => found)

function setUp(options = {}, store = memoryStore()) {
  const handler = inspector(store, { authorize: () => true, ...options })
  const get = (query = '', init = {}) => handler(new Request(`https://app.example/any/path${query}`, init))
  async function open(query = '') {
    const response = await get(query)
    const main = /<main.*<\/main>/s.exec(await response.text())[0]
    const links = [...main.matchAll(/<a [^>]*href="([^"]*)"[^>]*>(.*?)<\/a\s*>/gs)]
    return {
      status: response.status,
      main,
      text: textOf(main),
      threads: all(main, /class="thread"[^>]*>(.*?)<\/a/gs).map(textOf),
      rows: all(main, /<span class="name">(.*?)<\/b>/gs).map((name) => textOf(name.replaceAll('<i></i>', '>'))),
      row: (title) => all(main, /(<details.*?<\/details>)/gs).find((row) => row.includes(`<b>${title}</b>`)),
      link: (name) => links.flatMap(([, href, text]) => (textOf(text) === name ? decode(href) : []))[0],
    }
  }
  return { store, get, open }
}

const chatty = createAgent({
  runner: async () => ({ items: [say('Hi.')], model: 'small', usage: { inputTokens: 1500, outputTokens: 20 } }),
})
const refunding = () =>
  createAgent({ runner: scripted(call('refund')), tools: [spyTool('refund', { approval: true })] })

test.each([false, undefined, 'true', 1, {}, new Response()])(
  'a request for which authorize gives %o gets 403, and no query is made',
  async (verdict) => {
    const store = { thread: vi.fn(), list: vi.fn() }
    const { get } = setUp({ authorize: async () => verdict }, store)
    for (const query of ['', '?thread=t', '?thread=t&download']) expect((await get(query)).status).toBe(403)
    expect([store.thread.mock.calls, store.list.mock.calls]).toEqual([[], []])
  },
)

test('an authorize that throws refuses the request, and is logged', async () => {
  const logged = vi.spyOn(console, 'error').mockImplementation(() => {})
  const { get } = setUp({ authorize: () => Promise.reject(new Error('No session.')) })
  expect([(await get()).status, logged.mock.calls.length]).toEqual([403, 1])
})

test('it cannot be made without authorize or with a bad price, and it takes no POST', async () => {
  const store = memoryStore()
  expect(() => inspector(store)).toThrow(/authorize/)
  expect(() => inspector(store, { authorize: true })).toThrow(ConfigError)
  expect(() => setUp({ prices: { small: { input: '1', output: 2 } } })).toThrow(/"small"/)
  expect((await setUp().get('', { method: 'POST' })).status).toBe(405)
})

test('threads are filtered by label, status, waiting and due, with their tokens and cost', async () => {
  const { store, open } = setUp({ prices: { small: { input: 2, output: 10 } } })
  await run(chatty, 'Hello', { thread: store.scope({ tenant: 'a=b', user: 'u1' }).thread('done') })
  await run(refunding(), 'Refund', { thread: store.scope({ tenant: 'a=b', user: 'u2' }).thread('waiting') })
  await send(store.thread('due'), 'Hello')

  const page = await open()
  expect(page.threads).toEqual(['due', 'waiting', 'done'])
  expect(page.text).toMatch(/10 in · 1 out No price for unknown.*1,500 in · 20 out \$0\.0032/)
  const found = async (query) => (await open(query)).threads
  expect(await found('?label=&status=done')).toEqual(['done'])
  expect(await found('?waiting=on&status=')).toEqual(['waiting'])
  expect(await found('?due=on')).toEqual(['due'])
  expect(await found('?label=+user+:+u2')).toEqual(['waiting'])
  const tenant = await open(page.link('tenant a=b'))
  expect([tenant.threads, await found(tenant.link('user u1'))]).toEqual([['waiting', 'done'], ['done']])
  for (const query of ['?label=user', '?status=lost', '?cursor=x']) expect((await open(query)).status).toBe(400)
  expect((await setUp({}, store).open()).text).not.toContain('Cost')
})

test.each([
  ['title', 'Cut off at a '],
  ['title', 'Two\nlines'],
  ['a=b', 'c'],
  [' a', '["x","y"]'],
])('the label %j with the value %j leads to the threads that have it', async (name, value) => {
  const { store, open } = setUp()
  await send(store.scope({ [name]: value }).thread('labelled'), 'Hello')
  await send(store.thread('other'), 'Hello')
  expect((await open((await open()).link(textOf(`${name} ${value}`)))).threads).toEqual(['labelled'])
})

test('an id that is pasted with spaces leads to its thread, unless one has that very id', async () => {
  const { store, get } = setUp()
  for (const id of ['t', ' t']) await send(store.thread(id), 'Hello')
  expect((await get('?thread=+t+')).headers.get('location')).toBe('?thread=t')
  expect((await get('?thread=+t')).status).toBe(200)
})

test('every thread and every turn can be reached, a page at a time', async () => {
  const { store, open } = setUp()
  for (let n = 0; n < 51; n++) await send(store.scope({ user: 'u' }).thread(`t${n}`), 'Hello')
  await send(store.thread('other'), 'Hello')
  expect((await open((await open('?label=user=u')).link('Older'))).threads).toEqual(['t0'])

  for (let n = 1; n <= 40; n++) await run(chatty, `Message ${n}.`, { thread: store.thread('long') })
  const numbers = ({ main }) => all(main, /<pre>Message (\d+)/g).map(Number)
  const latest = await open('?thread=long')
  const older = await open(latest.link('Older turns'))
  expect([...numbers(older), ...numbers(latest)]).toEqual(Array.from({ length: 40 }, (_, n) => n + 1))
  expect(older.link('Older turns')).toBeUndefined()
})

test('a thread shows each step, call, sub-agent, inner call and wait, with what happened in it', async () => {
  const { store, open } = setUp()
  const refund = spyTool('refund', { approval: true }, (_input, ctx) => {
    ctx.setState({ paid: 35 })
    ctx.warn({ code: 'slow_bank', message: 'The bank was slow.' })
    return { receipt: 'R-1' }
  })
  const returns = durableTool({
    name: 'returns',
    execute: (_input, ctx) =>
      ctx.step('label', () => Promise.reject(new Error('No printer.'))).catch(() => 'No label.'),
  })
  const billing = createAgent({
    name: 'billing',
    runner: scripted([call('refund', { dollars: 40 }), call('returns')]),
    tools: [refund, returns],
  })
  const agent = createAgent({
    name: 'support',
    runner: scripted(call('billing', { input: 'Refund.' })),
    tools: [asTool(billing)],
  })
  const thread = store.thread('t')
  const { pending } = await run(agent, 'Refund me.', { thread, caller: 'u1' })
  expect((await open('?thread=t')).rows).toContain('>>>> Waiting for approval')
  await run(agent, approve(pending[0].id, { by: 'm7', input: { dollars: 35 } }), { thread })

  const { rows, row } = await open('?thread=t')
  expect(rows).toEqual([
    'User',
    'support',
    '> billing',
    '>> billing',
    '>>> refund',
    '>>>> Approved',
    '>>> returns',
    '>>>> returns.label',
    '>> billing',
    'support',
    'Warning',
  ])
  expect(textOf(row('User'))).toContain('Caller u1')
  expect(textOf(row('refund'))).toMatch(/Arguments { "dollars": 40 } Result .*"R-1".* State set { "paid": 35 }/)
  expect(textOf(row('Approved'))).toContain('Decided by m7 Changed to { "dollars": 35 }')
  expect(textOf(row('returns.label'))).toMatch(/Error .*No printer\. Code failed/)
  expect(textOf(row('Warning'))).toContain('Code slow_bank Message The bank was slow.')
})

test('a call that ended in the background shows its decision where it was made, and its delivery later', async () => {
  const { store, open } = setUp()
  const thread = store.thread('t')
  const { pending } = await run(refunding(), 'Refund', { thread })
  await run(chatty, 'Thanks', { thread })
  await run(chatty, deny(pending[0].id, 'Too late.', { by: 'm7' }), { thread })
  const { rows, row } = await open('?thread=t')
  expect(rows).toEqual(['User', 'Model', '> refund', '>> Denied', 'User', 'Model', 'refund', 'Model'])
  expect(textOf(row('Denied'))).toContain('Decided by m7 Reason Too late.')
})

test("bars are in proportion to the work, and a day's wait is folded", async () => {
  vi.useFakeTimers({ toFake: ['Date'] })
  const pass = (ms) => void vi.setSystemTime(Date.now() + ms)
  const { store, open } = setUp()
  const respond = scripted(call('refund'))
  const tools = [spyTool('refund', { approval: true }, () => pass(2000))]
  const agent = createAgent({ runner: (request) => (pass(1000), respond(request)), tools })
  const { pending, thread } = await run(agent, 'Refund', { thread: store.thread('t') })
  pass(86_400_000)
  await run(agent, approve(pending[0].id), { thread })

  const { main } = await open('?thread=t')
  const bars = [...main.matchAll(/class="number">([^<]*)<.*? x="([\d.]+)%".*?width="([\d.]+)%"/gs)]
  expect(bars.map(([, time, x, width]) => [time, Number(x), Number(width)])).toEqual([
    ['1.0 s', 0, 20],
    ['2.0 s', 40, 40],
    ['1 d 0 h', 20, 20],
    ['1.0 s', 80, 20],
  ])
})

test('the threads that earlier releases stored open, and so does an imported one', async () => {
  const { store, open } = setUp()
  const folder = new URL('../../core/test/fixtures/', import.meta.url)
  const files = readdirSync(folder, { recursive: true }).filter((file) => file.endsWith('.json'))
  expect(files.length).toBeGreaterThan(10)
  for (const file of files) {
    await store.thread(file).append(0, JSON.parse(readFileSync(new URL(file, folder), 'utf8')))
    const { status, main, rows } = await open(`?thread=${file}`)
    expect([file, status, rows.includes('User'), /NaN|undefined/.test(main)]).toEqual([file, 200, true, false])
  }

  const result = {
    type: 'tool_result',
    toolCallId: 'look',
    toolName: 'look',
    ok: true,
    output: 'Found.',
    durationMs: 0,
  }
  await run(chatty, record([user('Look.'), call('look'), result, say('Here.')]), { thread: store.thread('imported') })
  const { rows, text } = await open('?thread=imported')
  expect([rows, text]).toEqual([['User', 'look', 'Assistant'], expect.stringContaining('Found.')])
})

test('an open page costs no read of its thread until that changes', async () => {
  vi.useFakeTimers({ toFake: ['Date'] })
  const store = memoryStore()
  const read = vi.fn(() => store.thread('t').read())
  const { get, open } = setUp({}, { list: store.list, thread: (id) => ({ ...store.thread(id), read }) })
  await run(chatty, 'Hello', { thread: store.thread('t') })
  const [version] = all((await open('?thread=t')).main, /data-version="([^"]+)"/g)
  read.mockClear()
  expect([(await get(`?thread=t&has=${version}`)).status, read.mock.calls]).toEqual([204, []])

  vi.setSystemTime(Date.now() + 1)
  await run(chatty, 'Again', { thread: store.thread('t') })
  expect((await open(`?thread=t&has=${version}`)).text).toContain('Again')
})

test('a turn that a model failed shows why, also once the user has written again', async () => {
  const { store, open } = setUp()
  const agent = createAgent({ runner: () => Promise.reject(new Error('The model is away.')) })
  await run(agent, 'Hello', { thread: store.thread('t') }).catch(() => {})
  expect(textOf((await open('?thread=t')).row('Interrupted'))).toContain('The model is away.')
  expect((await open('?thread=t')).rows).toEqual(['User', 'Interrupted'])
  await run(chatty, 'Hello?', { thread: store.thread('t') })
  const { rows, row } = await open('?thread=t')
  expect(rows).toEqual(['User', 'Interrupted', 'User', 'Model'])
  expect(textOf(row('Interrupted'))).toContain('The model is away.')
})

test('a request that waits in an older turn is shown on the latest page', async () => {
  const { store, open } = setUp()
  const thread = store.thread('t')
  const { pending } = await run(refunding(), 'Refund', { thread })
  expect((await open('?thread=t')).row('Requests')).toBeUndefined()
  for (let n = 0; n < 20; n++) await run(chatty, 'Well?', { thread })
  expect(textOf((await open('?thread=t')).row('Requests'))).toContain(pending[0].id)
})

test('what users, models and tools wrote stays text, and no image is loaded from elsewhere', async () => {
  const { store, get, open } = setUp()
  const evil = `"'><script>alert(1)</script><x-evil a="`
  const parts = [
    { type: 'image', url: `https://tracker.example/${evil}` },
    { type: 'image', url: 'data:image/png;base64,AAAA' },
  ]
  const look = tool({ name: 'look', execute: (_input, ctx) => (ctx.setState({ [evil]: evil }), content(parts)) })
  const runner = async ({ items }) => ({
    model: evil,
    items: items.length > 1 ? [say(evil)] : [call('look', {}, evil), { ...call(evil), arguments: evil }],
  })
  const thread = store.scope({ [evil]: evil }).thread(evil)
  await run(createAgent({ name: evil, runner, tools: [look] }), user([{ type: 'text', text: evil }, ...parts]), {
    thread,
    turnId: evil,
    caller: evil,
  })
  await send(thread, evil)

  const list = await open()
  const page = await open(list.link(evil))
  expect(page.text).toContain(`[image] https://tracker.example/${evil}`)
  expect(all(page.main, /<img src="([^"]*)"/g)).toEqual([parts[1].url, parts[1].url])
  const others = ['thread', 'label', 'status'].map((name) => open(`?${new URLSearchParams({ [name]: `a=${evil}` })}`))
  for (const { main } of [list, page, ...(await Promise.all(others))]) expect(main).not.toMatch(/<script|<x-evil/)

  const policy = (await get()).headers.get('content-security-policy')
  expect(policy).toMatch(/^default-src 'none'; script-src 'sha256-[^' ]+'; style-src 'sha256-[^' ]+'; img-src data:;/)
  expect((await get(page.link('Download'))).headers.get('content-disposition')).toMatch(
    /^attachment; filename="[\w-]+\.json"$/,
  )
})

test('a huge value is cut on the page, and the download has it whole and can be replayed', async () => {
  const { store, get, open } = setUp()
  const tools = [spyTool('dump', {}, () => 'x'.repeat(500_000))]
  await run(createAgent({ runner: scripted(call('dump')), tools }), 'Dump', { thread: store.thread('t') })
  const page = await open('?thread=t')
  expect(page.main.length).toBeLessThan(30_000)
  expect(page.text).toContain('480,000 more characters are in the download.')

  const entries = await (await get(page.link('Download'))).json()
  expect(entries).toEqual(await store.thread('t').read())
  expect((await run(createAgent({ runner: replayRunner(memoryThread(entries)), tools }), 'Dump')).text).toBe('done')
})

test("on a scope, another's thread cannot be listed, opened or downloaded", async () => {
  const store = memoryStore()
  for (const user of ['u1', 'u2']) await run(chatty, 'Hello', { thread: store.scope({ user }).thread(`of-${user}`) })
  const { open } = setUp({}, store.scope({ user: 'u1' }))
  expect([(await open()).threads, (await open('?thread=of-u1')).status]).toEqual([['of-u1'], 200])
  for (const query of ['?thread=of-u2', '?thread=of-u2&download']) expect((await open(query)).status).toBe(403)
})

test('an unknown thread, a damaged one and a store that is down each say so', async () => {
  const { store, get, open } = setUp()
  expect(await open('?thread=nope')).toMatchObject({ status: 404, text: expect.stringContaining('"nope"') })

  await store.thread('bad').append(0, [{ v: 1, type: 'nonsense' }])
  const damaged = await open('?thread=bad')
  expect(damaged).toMatchObject({ status: 500, text: expect.stringContaining('Entry 0 of the thread is damaged') })
  expect(await (await get(damaged.link('Download its entries'))).json()).toEqual([{ v: 1, type: 'nonsense' }])

  const logged = vi.spyOn(console, 'error').mockImplementation(() => {})
  const fail = () => Promise.reject(new Error('postgres://app:hunter2@db is down'))
  const down = setUp({}, { list: fail, thread: (id) => ({ id, read: fail, append: fail }) })
  for (const query of ['', '?thread=t']) {
    expect(await down.open(query)).toMatchObject({ status: 500, text: expect.not.stringContaining('hunter2') })
  }
  expect(logged).toHaveBeenCalledTimes(2)
})
