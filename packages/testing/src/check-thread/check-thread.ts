import { checkOptions, ConfigError, type Thread } from 'pawl'
import * as v from 'valibot'
import { ensure, runChecklist, show, type Checklist } from '../checklist.ts'
import { awkwardTexts, expectAppend, expectEntries, newId, numbered } from './entries.ts'
import { indexChecklist, type IndexedStore } from './index-checks.ts'
import { logChecks, safeDeletionChecks, type LogChecks } from './log-checks.ts'

type Open = (id: string) => Thread | Promise<Thread>
type Store = { thread: Open; delete?(id: string): unknown }

/** The options of `checkThread`. */
interface CheckThreadOptions {
  /** Also checks that `append` honours `after`, which makes it safe to delete a thread in use and reuse its id. */
  safeDeletion?: boolean | undefined
}

/**
 * Tests a store against the `Thread` contract, and rejects with an error that lists every check that failed.
 * It takes a store, a function that makes an empty thread, or one thread that is of no further use. Only a store
 * shows whether ids are kept apart and entries outlive their handle. Its index is checked too, if it keeps one, and
 * its `delete`, if it has one, cleans up.
 */
export async function checkThread(
  subject: Store | Open | (() => Thread | Promise<Thread>) | Thread,
  options: CheckThreadOptions = {},
): Promise<void> {
  const { safeDeletion } = checkOptions(
    'checkThread()',
    v.strictObject({ safeDeletion: v.optional(v.boolean()) }),
    options,
  )
  const checks = { ...logChecks, ...(safeDeletion && safeDeletionChecks) }
  // An optional first parameter, such as that of `memoryThread`, is not for an id.
  if (typeof subject === 'function')
    return checkHandles(checks, subject.length > 0 ? subject : () => (subject as () => Thread)())
  if ('thread' in Object(subject)) return checkStore(checks, subject as Store)
  if ('append' in Object(subject)) return checkHandles(checks, () => unusedPart(subject as Thread))
  throw new ConfigError('checkThread() takes a store with thread(id), a function that makes a thread, or a thread.')
}

function checkHandles(checks: LogChecks, make: Open): Promise<void> {
  return runChecklist(
    'checkThread',
    logChecklist(checks, make, (thread) => thread),
  )
}

async function checkStore(checks: LogChecks, store: Store): Promise<void> {
  const used = new Set<string>()
  const open = async (id: string, ...options: [{ labels: Record<string, string> }?]): Promise<Thread> => {
    used.add(id)
    return (store as IndexedStore).thread(id, ...options)
  }
  const remove = store.delete?.bind(store)
  const list = (store as Partial<IndexedStore>).list?.bind(store)
  // A store of your own may have a `list` that means something else.
  const isIndexed = list && (await open(newId())).indexed

  return runChecklist('checkThread', {
    ...logChecklist(checks, open, (_thread, id) => open(id)),
    'keeps threads with similar ids apart': () => checkIds(open),
    ...(isIndexed && indexChecklist({ thread: open, list, delete: remove })),
    ...(remove && {
      async 'deletes one thread and no other'() {
        try {
          await checkDelete(open, remove)
        } finally {
          for (const id of used) await remove(id)
        }
      },
    }),
  })
}

function logChecklist(
  checks: LogChecks,
  open: Open,
  reopen: (thread: Thread, id: string) => ReturnType<Open>,
): Checklist {
  const checklist: Checklist = {}
  for (const [name, check] of Object.entries(checks)) {
    checklist[name] = async () => {
      const id = newId()
      const thread = await open(id)
      await check(thread, async () => reopen(thread, id))
    }
  }
  return checklist
}

async function checkIds(open: Open): Promise<void> {
  const prefix = newId()
  // Random, because a database may compress a repetitive key until it fits.
  const long = Array.from({ length: 200 }, () => crypto.randomUUID()).join('')
  const suffixes = ['', ' ', 'a', 'A', '/0', ':0', ...awkwardTexts, `${long}a`, `${long}b`]
  for (const suffix of suffixes) {
    const thread = await open(prefix + suffix)
    ensure(thread.id === prefix + suffix, `the id that ends in ${show(suffix)} came back as ${show(thread.id)}`)
    const isOwn = await thread.append(0, numbered(show(suffix), 1))
    ensure(isOwn, `the id that ends in ${show(suffix)} shares its log with another id`)
  }
  for (const suffix of suffixes) await expectEntries(await open(prefix + suffix), numbered(show(suffix), 1))
}

async function checkDelete(open: Open, remove: (id: string) => unknown): Promise<void> {
  const id = newId()
  const neighbour = await open(`${id}a`)
  await expectAppend(neighbour, 0, numbered('a', 1), true)
  await expectAppend(await open(id), 0, numbered('b', 2), true)
  await remove(id)
  await expectEntries(await open(id), [])
  await expectEntries(neighbour, numbered('a', 1))
  await expectAppend(await open(id), 0, numbered('c', 1), true)
}

/** What follows a thread's present end, seen as an empty thread. */
async function unusedPart(thread: Thread): Promise<Thread> {
  const start = (await thread.read()).length
  if (start === 0) return thread
  return {
    id: thread.id,
    read: (from = 0) => thread.read(start + from),
    append: (at, entries) => thread.append(start + at, entries),
  }
}
