import { readFileSync } from 'node:fs'
import fc from 'fast-check'
import {
  approve,
  asTool,
  cancel,
  createAgent,
  deny,
  durableTool,
  memoryThread,
  readThread,
  record,
  regenerate,
  resume,
  rewind,
  run,
  RunnerError,
  send,
  tool,
  user,
} from 'pawl'
import { inspector } from 'pawl/inspect'
import { compaction } from 'pawl/plugins'
import { afterEach, beforeEach, expect, test, vi } from 'vitest'
import { memoryStore } from '../../../examples/inspect/memory-store.ts'
import { call, deferred, never, say } from '../../core/test/support.ts'

beforeEach(() => void vi.useFakeTimers({ now: 1_800_000_000_000, toFake: ['Date'] }))
afterEach(() => void vi.useRealTimers())

const pass = (ms) => void vi.setSystemTime(Date.now() + ms)
const linkIn = (page, name) => new RegExp(`href="([^"]*)"\\s*>${name}<`).exec(page)?.[1].replaceAll('&#38;', '&')

/** An inspector of the thread "t", which counts the entries that each page has read. */
function inspect(store) {
  let read = 0
  function thread(id) {
    const stored = store.thread(id)
    async function counted(...range) {
      const entries = await stored.read(...range)
      read += entries.length
      return entries
    }
    return { ...stored, read: counted }
  }
  const handler = inspector({ list: store.list, thread }, { authorize: () => true })
  return async (query = '?thread=t') => {
    read = 0
    const page = await (await handler(new Request(`https://app.example/${query}`))).text()
    return { page, read, older: linkIn(page, 'Older turns') }
  }
}

/** A page without its state, which only a read of the whole gives, and without the link to that. */
const comparable = ({ page }) =>
  page
    .replace(/<details id="State">.*?<\/details>|<p class="rest">.*?<\/p>/gs, '')
    .replace(/\s+/g, ' ')
    .split('<details')

/** Goes from the latest page to the oldest, and gives how many of them were made from a part of the log. */
async function expectPagesToEqualWhole(store) {
  const open = inspect(store)
  let parts = 0
  for (let query = '?thread=t'; query;) {
    const [part, whole] = [await open(query), await open(`${query}&whole`)]
    expect(comparable(part), query).toEqual(comparable(whole))
    if (part.read < whole.read) parts++
    query = part.older
  }
  return parts
}

/** An agent that calls the tools which a message names. Its model refuses any request that holds "poison". */
function shop(thread, isCompacted) {
  async function runner({ items }) {
    pass(7)
    if (items.some(({ content }) => content === 'poison')) throw new RunnerError('No.', { kind: 'invalid_request' })
    const { role, content = '' } = items.at(-1)
    const calls = role === 'user' ? content.split(' ').filter((word) => /^[a-z]+!$/.test(word)) : []
    const made = calls.map((word) => call(word.slice(0, -1), word === 'billing!' ? { input: 'note! refund!' } : {}))
    return { items: made.length > 0 ? made : [say('Done.')], model: 'm', usage: { inputTokens: 9, outputTokens: 1 } }
  }
  const note = tool({
    name: 'note',
    execute: (_input, ctx) => (pass(3), ctx.setState({ notes: [...(ctx.state.notes ?? []), Date.now()] })),
  })
  const refund = tool({ name: 'refund', approval: true, execute: (_input, ctx) => ctx.setState({ paid: Date.now() }) })
  const steer = tool({
    name: 'steer',
    execute: async () => void (await send(thread, 'And note!', { whileBusy: 'steer' })),
  })
  const ship = durableTool({
    name: 'ship',
    async execute(_input, ctx) {
      await ctx.step('pack', () => 'Packed.')
      await ctx.sleep('transit', 3000)
      return ctx.step('deliver', () => 'Delivered.')
    },
  })
  const billing = asTool(createAgent({ name: 'billing', runner, tools: [note, refund] }), { history: 'keep' })
  return createAgent({
    name: 'shop',
    runner,
    tools: [note, refund, steer, ship, billing],
    plugins: isCompacted ? [compaction({ runner: async () => ({ items: [say('So far.')] }), maxTokens: 1500 })] : [],
    dynamicParams: ({ iterations, setState }) => void (iterations === 0 && setState({ at: Date.now() })),
  })
}

const messages = ['Hi', 'note!', 'refund!', 'billing!', 'ship!', 'steer!', 'note! refund! ship!', 'poison']
const others = ['approve', 'deny', 'send a decision', 'resume', 'regenerate', 'rewind', 'record', 'cancel', 'fork']

/** Plays one action. `pick` chooses among the requests or the turns: mostly a recent one. */
async function play(store, isCompacted, action, pick) {
  const thread = store.thread('t')
  const { pending, turns, lastAnswerTurnId } = await readThread(thread, { last: 1 + pick })
  const request = pending.at(-1 - (pick % pending.length))
  const target = turns.find((turn) => !turn.rewound && turn.input.length > 0)
  if (action === 'send a decision') return request && send(thread, approve(request.id))
  if (action === 'fork') {
    if (turns.length === 0 || pick > 1) return
    await store.fork('t', 'copy')
    await store.delete('t')
    await store.fork('copy', 't')
    return store.delete('copy')
  }
  const inputs = {
    approve: request && approve(request.id, { by: 'm7' }),
    deny: request && deny(request.id, 'No.'),
    resume: turns.length > 0 && resume(),
    regenerate: lastAnswerTurnId && regenerate(),
    rewind: target && [rewind(target.turnId), user('Rather, note!')],
    record: record([user('Look.'), call('look'), say('Here.')]),
    cancel: turns.length > 0 && cancel(),
  }
  const input = action in inputs ? inputs[action] : action
  if (input) await run(shop(thread, isCompacted), input, { thread }).catch(expectRefusal)
}

function expectRefusal(error) {
  expect(error.code, error.stack).toMatch(/runner|config|thread_paused/)
}

test('each page of a long thread equals what a read of the whole gives', async () => {
  const pick = fc.oneof({ arbitrary: fc.nat(4), weight: 7 }, { arbitrary: fc.nat(45), weight: 1 })
  const actions = fc.array(fc.tuple(fc.constantFrom(...messages, ...others), pick), { minLength: 130, maxLength: 130 })
  const seen = new Set()
  let parts = 0
  for (const [index, plan] of fc.sample(actions, { seed: 30, numRuns: 2, unbiased: true }).entries()) {
    const store = memoryStore()
    for (const [step, [action, chosen]] of plan.entries()) {
      pass(500)
      await play(store, index % 2 === 1, action, chosen)
      if (step >= 90 && step % 13 === 12) parts += await expectPagesToEqualWhole(store)
    }
    for (const entry of await store.thread('t').read())
      for (const word of [entry.type, ...Object.keys(entry)]) seen.add(word)
  }
  const kinds = 'deliver rewind regenerate join child durable appends leftOut unload checkpoint fork recorded state'
  expect([...seen]).toEqual(expect.arrayContaining(kinds.split(' ')))
  expect(parts).toBeGreaterThan(10)
})

/** Adds to a store's thread `count` copies of the turns of `entries`, each with ids of its own. */
async function repeated(entries, count, store = memoryStore()) {
  const ids = entries.flatMap((entry) => [entry.turnId, entry.id, ...(entry.items ?? []).map(({ id }) => id)])
  const isId = (key, value) => /^(id|parent|rewind|\w+Id)$/.test(key) && value && ids.includes(value)
  const copy = (n) => JSON.parse(JSON.stringify(entries), (key, value) => (isId(key, value) ? `${value}-${n}` : value))
  const thread = store.thread('t')
  await thread.append((await thread.read()).length, Array.from({ length: count }, (_, n) => copy(n)).flat())
  return store
}

async function entriesOf(...inputs) {
  const thread = memoryThread()
  for (const input of inputs) await run(shop(thread), input, { thread })
  return thread.read()
}

const stored = (name) => JSON.parse(readFileSync(new URL(`../../core/test/fixtures/${name}.json`, import.meta.url)))

test.each([
  ['of format 1', 'v1/finished'],
  ['of format 2 that go back', 'v2/went-back'],
])('with turns %s, no page reads much more in a thread that is three times as long', async (_name, file) => {
  const entries = stored(file)
  async function mostReadForAPage(turns) {
    const open = inspect(await repeated(entries, turns / entries.filter(({ type }) => type === 'turn').length))
    expect(comparable(await open())).toEqual(comparable(await open('?thread=t&whole')))
    const reads = []
    for (let query = '?thread=t'; query;) {
      const { read, older } = await open(query)
      reads.push(read)
      query = older
    }
    return Math.max(...reads)
  }
  expect(await mostReadForAPage(480)).toBeLessThan(1.5 * (await mostReadForAPage(160)))
})

const longStore = async () => repeated(await entriesOf('Hi'), 200)

test('calls that each outlast their turn make a page read no further back than its own', async () => {
  const store = await longStore()
  const thread = store.thread('t')
  let waiting
  for (let n = 0; n < 22; n++) {
    const { pending } = await run(shop(thread), 'refund!', { thread })
    if (waiting) await run(shop(thread), approve(waiting.id), { thread })
    waiting = pending.at(-1)
  }
  const open = inspect(store)
  const [part, whole] = [await open(), await open('?thread=t&whole')]
  expect([comparable(part), part.read]).toEqual([comparable(whole), 240])
})

test.each([
  ['leave out a refused message', 'leftOut', ['poison', 'Hi']],
  ['unload older turns', 'unload', ['Hi', 'Hi']],
  ['add to an old list', 'appends', ['note!']],
  ['regenerate one answer again and again', 'regenerate', Array(50).fill(regenerate())],
])('turns that %s make their page read no further back', async (_name, word, inputs) => {
  const store = memoryStore()
  const thread = store.thread('t')
  await run(shop(), 'note!', { thread })
  await repeated(await entriesOf('Hi'), 200, store)
  for (const input of inputs) await run(shop(thread, word === 'unload'), input, { thread }).catch(expectRefusal)
  expect(JSON.stringify(await thread.read())).toContain(`"${word}"`)
  const open = inspect(store)
  const [part, whole] = [await open(), await open('?thread=t&whole')]
  expect([comparable(part), part.read]).toEqual([comparable(whole), 240])
})

test('a request that was decided many pages later shows the decision where it was made', async () => {
  const store = await longStore()
  const thread = store.thread('t')
  const { pending } = await run(shop(), 'refund!', { thread })
  await run(shop(), 'Hi', { thread })
  await repeated(await entriesOf('Hi'), 100, store)
  await run(shop(), approve(pending[0].id, { by: 'm7' }), { thread })
  expect(await expectPagesToEqualWhole(store)).toBeGreaterThan(0)
})

/** `comparable`, without the arguments of the calls whose results a turn was given. */
const exceptDelivered = (opened) =>
  comparable(opened).map((row) => row.replace(/(has ended in the background.*?<pre>).*?<\/pre>/, '$1'))

test.each([
  ['approved', 'refund!', 'run', 'Its arguments are in the turn that made it'],
  ["approved in a sub-agent, whose tokens are the late turn's", 'billing!', 'run', '18 in · 2 out'],
  ['woken from a sleep', 'ship!', 'run', 'Delivered.'],
  ['sent a decision', 'refund!', 'send', '>due<'],
])('a call that is %s, hundreds of turns on, makes no page read back to it', async (_name, message, how, shown) => {
  const store = memoryStore()
  const thread = store.thread('t')
  const { pending } = await run(shop(), message, { thread })
  await run(shop(), 'Hi', { thread })
  await repeated(await entriesOf('Hi'), 500, store)
  pass(5000)
  const input = pending[0] ? approve(pending[0].id) : resume()
  await (how === 'run' ? run(shop(), input, { thread }) : send(thread, input))
  const open = inspect(store)
  const [part, whole] = [await open(), await open('?thread=t&whole')]
  expect([part.read, part.page.includes(shown)]).toEqual([1200, true])
  if (how === 'run') expect(exceptDelivered(part)).toEqual(exceptDelivered(whole))
})

test('a background call that fails is among the notices of the page where it ends, unless it was denied', async () => {
  async function noticesAfter(decide) {
    const store = memoryStore()
    const thread = store.thread('t')
    const { pending } = await run(shop(), 'refund!', { thread })
    for (let turn = 0; turn < 20; turn++) await run(shop(), 'Hi', { thread })
    await run(createAgent({ name: 'shop', runner: async () => ({ items: [say('Sorry.')] }) }), decide(pending[0].id), {
      thread,
    })
    return /<nav id="notices".*?<\/nav>/s.exec((await inspect(store)()).page)?.[0]
  }
  expect(await noticesAfter(approve)).toMatch(/refund.*unknown_tool/s)
  expect(await noticesAfter(deny)).toBeUndefined()
})

test('a link to older turns that was made before a rewind shows it', async () => {
  const store = await longStore()
  const open = inspect(store)
  let { older } = await open()
  for (let page = 0; page < 3; page++) ({ older } = await open(older))
  const { turns } = await readThread(store.thread('t'))
  await run(shop(), [rewind(turns[0].turnId), user('Hi')], { thread: store.thread('t') })
  expect((await open(older)).page.match(/>rewound</g)).toHaveLength(20)
  expect((await open()).read).toBe(240)
  expect(await expectPagesToEqualWhole(store)).toBeGreaterThan(0)
})

test('what only the whole of a long thread can say is behind a link', async () => {
  const store = await repeated(await entriesOf('note!', 'note!'), 50)
  const open = inspect(store)
  const { page } = await open()
  expect(page).not.toContain('id="State"')
  expect(page).toMatch(/1,800 in · 200 out.*State set.*notes.*Added to state.*notes/s)
  expect((await open(linkIn(page, 'Read all of it'))).page).toContain('id="State"')
})

test("a thread whose row is behind its log is read whole, and shows the log's totals", async () => {
  const store = await longStore()
  const before = await store.list()
  await run(shop(), 'Hi', { thread: store.thread('t') })
  const { page } = await inspect({ thread: store.thread, list: async () => before })()
  expect(page).toContain('1,809 in · 201 out')
})

test("the older pages of a thread whose row is behind show the log's totals too", async () => {
  const store = await longStore()
  const before = await store.list()
  await run(shop(), 'Hi', { thread: store.thread('t') })
  const open = inspect({ thread: store.thread, list: async () => before })
  let opened = await open()
  for (let page = 0; page < 4; page++) opened = await open(opened.older)
  expect(opened.page).toContain('1,809 in · 201 out')
})

test("a thread that is shorter than its row says, as once its id is used again, shows the log's totals", async () => {
  const before = await (await longStore()).list()
  const { thread } = await repeated(await entriesOf('Hi'), 190)
  expect((await inspect({ thread, list: async () => before })()).page).toContain('1,710 in · 190 out')
})

test('a damaged entry near the end of a long thread is named by its own position', async () => {
  const store = await longStore()
  const [row] = (await store.list()).threads
  await store.thread('t').append(row.entryCount, [{ v: 3, type: 'step', items: 7 }], row)
  expect((await inspect(store)()).page).toContain(`Entry ${row.entryCount} of the thread is damaged`)
})

test('the words of a run that died at the end of a long thread are shown', async () => {
  const store = await longStore()
  const hasBegun = deferred()
  const runner = ({ emit }) => (emit({ type: 'text.delta', delta: 'One mom' }), hasBegun.resolve(), never())
  const abort = new AbortController()
  const running = run(createAgent({ runner }), 'Hi', { thread: store.thread('t'), signal: abort.signal })
  await hasBegun.promise
  const { live } = store.thread('t').append
  await vi.waitFor(async () => expect((await live.readWords())?.steps).toHaveLength(1), 5000)
  pass(60_000)
  const { page, read } = await inspect(store)()
  abort.abort()
  await running.catch(() => {})
  expect([page.includes('was cut short: One mom'), read]).toEqual([true, 240])
})
