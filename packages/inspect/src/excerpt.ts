import { readThread, type Thread, type ThreadView, type TurnView } from 'pawl'
import { runErrorsIn, type RunErrors } from './run-errors.ts'
import { lastRewindPast, standAlone, type StoredEntry, type Wanted } from './stretch.ts'

/** Which turns are wanted, and where to look for them. */
interface ExcerptRequest extends Wanted {
  /** How many entries the thread has. With 0, all of it is read. */
  length: number
  /** The `olderAt` of the excerpt that began with `before`, if the thread has not changed since. */
  at?: number | undefined
}

/** Some turns of a thread, each as a read of the whole would give it. */
export interface Excerpt {
  turns: TurnView[]
  errors: RunErrors
  /** What the entries that were read amount to. Its state and totals are the thread's only if `isWhole`. */
  view: ThreadView
  isWhole: boolean
  /** How many entries the thread turned out to have, if the read went to its end. */
  length: number | undefined
  /** Set if there are older turns: the last position that a read of them must include. */
  olderAt: number | undefined
}

/** The entries of a log from position `from` on. */
interface Stretch {
  entries: StoredEntry[]
  from: number
  reachesEnd: boolean
}

const entriesPerTurn = 12

/**
 * Reads only the stretch of the log that the turns depend on, so that a page costs no more in a long thread than in a
 * short one. A stretch that will not do is made four times as wide, up to the whole.
 */
export async function readExcerpt(thread: Thread, request: ExcerptRequest): Promise<Excerpt> {
  const { count, length, at = length } = request
  for (let reach = count * entriesPerTurn; ; reach *= 4) {
    const from = at > 2 * reach ? at - reach : 0
    const to = at + reach < length ? at + reach : undefined
    const stretch = { entries: await thread.read(from, { to }), from, reachesEnd: to === undefined }
    if (isWhole(stretch)) return toExcerpt(stretch, await viewOf(thread, stretch.entries, 0, request), count)
    // If an entry is damaged, the read of the whole says which.
    const view = await viewOfPart(thread, stretch, request).catch(() => undefined)
    if (view) return toExcerpt(stretch, view, count)
  }
}

function isWhole({ from, reachesEnd }: Stretch): boolean {
  return from === 0 && reachesEnd
}

/** The view of a stretch, unless one of the wanted turns depends on an entry outside it. */
async function viewOfPart(
  thread: Thread,
  { entries, from, reachesEnd }: Stretch,
  wanted: Wanted,
): Promise<ThreadView | undefined> {
  const log = from === 0 ? entries : standAlone(entries, wanted)
  if (!log) return undefined
  const view = await viewOf(thread, log, from + entries.length - log.length, wanted)
  const calls = view.turns.slice(-wanted.count).flatMap(({ steps }) => steps.flatMap((step) => step.calls))
  // A call that went to the background may have ended in any later turn.
  return reachesEnd || calls.every(({ result }) => result) ? view : undefined
}

/** Reads `log` in the place of a thread that has `skipped` more entries. */
function viewOf(thread: Thread, log: StoredEntry[], skipped: number, { count, before }: Wanted): Promise<ThreadView> {
  const { live } = thread.append
  const append: Thread['append'] = async () => false
  // The words of a run that has died are kept beside the log, and say where in it they belong.
  async function readWords(): ReturnType<NonNullable<typeof live>['readWords']> {
    const words = await live?.readWords()
    return words && { ...words, steps: words.steps.map((step) => ({ ...step, position: step.position - skipped })) }
  }
  if (live) append.live = { ...live, readWords }
  // One more turn than is wanted tells whether there are older ones.
  return readThread({ id: thread.id, read: async () => log, append }, { last: count + 1, before })
}

function toExcerpt(stretch: Stretch, view: ThreadView, count: number): Excerpt {
  const { entries, from, reachesEnd } = stretch
  const turns = view.turns.slice(-count)
  const first = entries.findIndex((entry) => entry?.type === 'turn' && entry.turnId === turns[0]?.turnId)
  return {
    turns,
    view,
    isWhole: isWhole(stretch),
    length: reachesEnd ? from + entries.length : undefined,
    olderAt: view.turns.length > count ? from + lastRewindPast(entries, first) : undefined,
    errors: runErrorsIn(entries.slice(first)),
  }
}
