import type { PendingRequest, Thread, ThreadSummary } from 'pawl'
import { ensure, show, type Checklist } from '../checklist.ts'
import { awkwardTexts, isEqual, newId, numbered } from './entries.ts'

type Labels = Record<string, string>

interface Row extends ThreadSummary {
  id: string
  labels: Labels
  updatedAt: number
}

/** What the checks use of a store that keeps an index. */
export interface IndexedStore {
  thread(id: string, options?: { labels: Labels }): Thread | Promise<Thread>
  list(options: object): Promise<{ threads: Row[]; cursor?: string }>
  delete?(id: string): unknown
}

const done: ThreadSummary = { status: 'done', pending: [], usageByModel: {} }
const hour = 3_600_000

/** Checks of an index. Each lists only by a label with a random value, so other threads do not disturb it. */
export function indexChecklist(store: IndexedStore): Checklist {
  async function create(labels: Labels, summary = done, id = newId()): Promise<string> {
    const isWritten = await (await store.thread(id, { labels })).append(0, numbered('a', 1), summary)
    ensure(isWritten, 'the first append to a new thread was refused')
    return id
  }
  const append = async (id: string, at: number, summary: ThreadSummary, labels?: Labels): Promise<boolean> =>
    (await store.thread(id, labels && { labels })).append(at, numbered('b', 1), summary)

  /** Fails unless exactly these rows are listed, in any order, with at least these fields. */
  async function expectRows(options: object, expected: Partial<Row>[]): Promise<void> {
    const { threads } = await store.list(options)
    const call = `list(${show(options)})`
    ensure(threads.length === expected.length, `${call} gave ${threads.length} rows, not ${expected.length}`)
    for (const fields of expected) {
      const row = threads.find(({ id }) => id === fields.id)
      for (const [name, value] of Object.entries(fields)) {
        const found = row?.[name as keyof Row]
        ensure(isEqual(found, value), `${call} gave ${show(found)} as "${name}", not ${show(value)}`)
      }
    }
  }

  return {
    async 'lists what the last append said, and not what a refused one did'() {
      const labels = { check: newId() }
      const id = await create(labels, paused())
      await expectRows({ labels }, [{ id, labels, ...paused() }])
      for (const at of [0, 2]) await append(id, at, done, { check: newId() })
      await expectRows({ labels, pending: true }, [{ id, labels, ...paused() }])
      await append(id, 1, done)
      await expectRows({ labels }, [{ id, ...done, reason: undefined }])
      await expectRows({ labels, pending: true }, [])
    },

    async 'lists what the winner of a race said'() {
      const labels = { check: newId() }
      const id = await create(labels)
      const reasons = ['a', 'b', 'c', 'd', 'e', 'f']
      const won = await Promise.all(reasons.map((reason) => append(id, 1, { ...done, status: 'stopped', reason })))
      await expectRows({ labels }, [{ id, reason: reasons[won.indexOf(true)] }])
    },

    async 'keeps labels until a handle brings others'() {
      const [first, second] = [{ check: newId(), user: 'a' }, { check: newId() }]
      const id = await create(first)
      await append(id, 1, paused())
      await expectRows({ labels: first, pending: true }, [{ id, labels: first }])
      await expectRows({ labels: { ...first, user: 'b' } }, [])
      await append(id, 2, done, second)
      await expectRows({ labels: { check: first.check } }, [])
      // An index may merge the new labels into the old, or replace those.
      await expectRows({ labels: second }, [{ id }])
    },

    async 'keeps labels and ids as text'() {
      const check = newId()
      const rows = ['', '_', 'a', 'A', ...awkwardTexts].map((text) => ({
        id: check + text,
        labels: { [`${check}:${text}`]: 'in the name', [check]: text },
      }))
      for (const { id, labels } of rows) await create(labels, done, id)
      for (const row of rows) {
        for (const [name, value] of Object.entries(row.labels)) await expectRows({ labels: { [name]: value } }, [row])
      }
    },

    async 'filters by status, open requests and being due'() {
      const labels = { check: newId() }
      const [past, future] = [Date.now() - hour, Date.now() + hour]
      const running = (until: number): ThreadSummary => ({ ...done, status: 'running', heldUntil: until, dueAt: until })
      const finished = { id: await create(labels) }
      const waiting = { id: await create(labels, paused()) }
      const live: Partial<Row> = { id: await create(labels, running(future)), status: 'running', dueAt: future }
      const crashed: Partial<Row> = { id: await create(labels, running(past)), status: 'interrupted' }
      await expectRows({ labels, due: true }, [crashed])
      await expectRows({ labels, status: 'interrupted' }, [crashed])
      await expectRows({ labels, status: 'running' }, [live])
      await expectRows({ labels, status: 'done' }, [finished])
      await expectRows({ labels, pending: true }, [waiting])
      await expectRows({ labels, pending: false, due: false }, [finished, live])
      await append(String(crashed.id), 1, done)
    },

    async 'pages without losing or repeating a row that did not change'() {
      const labels = { check: newId() }
      const ids = await Promise.all(Array.from({ length: 9 }, () => create(labels)))
      let page = await store.list({ labels, limit: 2 })
      const rows = [...page.threads]
      const moved = ids.find((id) => !rows.some((row) => row.id === id)) ?? ''
      await append(moved, 1, done)
      while (page.cursor !== undefined && rows.length <= ids.length) {
        page = await store.list({ labels, limit: 2, cursor: page.cursor })
        rows.push(...page.threads)
      }
      const unchanged = (some: string[]): string[] => some.filter((id) => id !== moved).sort()
      const listed = unchanged(rows.map(({ id }) => id))
      ensure(isEqual(listed, unchanged(ids)), `the pages held ${show(listed)}, not each of 8 unchanged threads once`)
      const isOrdered = rows.every((row, index) => row.updatedAt <= (rows[index - 1] ?? row).updatedAt)
      ensure(isOrdered, 'the most recently changed thread did not come first')
    },

    ...(store.delete && {
      async 'no longer lists a deleted thread'() {
        const labels = { check: newId() }
        const [gone, kept] = [await create(labels, paused()), await create(labels)]
        await store.delete?.(gone)
        await expectRows({ labels }, [{ id: kept }])
        await append(gone, 0, done)
        await expectRows({ labels }, [{ id: kept }])
      },
    }),
  }
}

function paused(): ThreadSummary {
  const input = { texts: awkwardTexts }
  const request: PendingRequest = { id: 'r', kind: 'approval', toolName: 'check', toolCallId: 'c', input, path: [] }
  const tokens = {
    inputTokens: 2 ** 40,
    outputTokens: 4,
    cachedInputTokens: 3,
    cacheWriteTokens: 2,
    reasoningTokens: 1,
  }
  const usageByModel = { 'a/model-1.5': { ...tokens, modelCalls: 1 } }
  return { status: 'paused', reason: 'pending', pending: [request], usageByModel }
}
