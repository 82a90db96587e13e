import type { Entry, Item } from 'pawl'

/** An entry, with the fields that the inspector looks at. `docs/format.md` says what they mean. */
export interface StoredEntry extends Entry {
  at?: number | undefined
  id?: string
  turnId?: string | undefined
  rewind?: string | undefined
  callId?: string
  parent?: string
  decision?: { id: string }
  items?: Item[]
  item?: { toolCallId: string }
  error?: { code: string; message: string }
}

/** The last `count` turns, or the last of those before the turn with the id `before`. */
export interface Wanted {
  count: number
  before: string | undefined
}

/**
 * Makes a log of its own from a stretch in the middle of one, in which the wanted turns are as they were. It gives
 * nothing if the stretch lacks some of them, or if one has to do with a call that was made before it.
 */
export function standAlone(entries: readonly StoredEntry[], { count, before }: Wanted): StoredEntry[] | undefined {
  const firstLease = entries.findIndex(({ type }) => type === 'lease')
  const start = entries.findIndex(({ type }, at) => at > firstLease && type === 'turn')
  const end =
    before === undefined
      ? entries.length
      : entries.findIndex(({ type, turnId }) => type === 'turn' && turnId === before)
  const firstWanted = entries.flatMap(({ type }, at) => (type === 'turn' && at < end ? at : [])).at(-count) ?? -1
  const lease = entries.findLast(({ type }, at) => type === 'lease' && at < start)
  const firstTurn = entries[start]
  if (!lease || !firstTurn || firstWanted <= start) return undefined

  // The first turn is not shown, and stands for all before it: a plain one, for a rewind or `regenerate()` to go back to.
  const { turnId: firstId, writer, at: time } = firstTurn
  const log: StoredEntry[] = [lease, { v: 3, type: 'turn', turnId: firstId, input: [], writer, at: time }]
  const turnIds = new Set([firstId])
  // An entry that is about no call is always kept. One about an earlier call may go, unless a wanted turn has it.
  const subjects = new Set<string | undefined>([undefined])
  for (let at = start + 1; at < entries.length; at++) {
    const entry = entries[at] as StoredEntry
    if (!subjects.has(subjectOf(entry))) {
      if (at > firstWanted && at < end) return undefined
      continue
    }
    if (entry.type === 'checkpoint' || entry.type === 'unload') continue
    for (const id of subjectsMadeBy(entry)) subjects.add(id)
    if (namesTurn(entry)) turnIds.add(entry.turnId)
    const rewind = entry.rewind === undefined || turnIds.has(entry.rewind) ? entry.rewind : firstId
    // Like `unload`, `leftOut` counts on the history before, and changes nothing else.
    log.push({ ...entry, rewind, leftOut: undefined })
  }
  return log
}

/** The position of the last turn that goes back further than the turn at `start`, or else `start` itself. */
export function lastRewindPast(entries: readonly StoredEntry[], start: number): number {
  const turnIds = new Set<string | undefined>()
  let last = start
  entries.forEach((entry, at) => {
    if (at < start || !namesTurn(entry)) return
    if (entry.rewind !== undefined && !turnIds.has(entry.rewind)) last = at
    turnIds.add(entry.turnId)
  })
  return last
}

/** A rewind may name a turn by the id of a message that joined it. */
function namesTurn({ type }: StoredEntry): boolean {
  return type === 'turn' || type === 'join'
}

/** The id of the call or the request that an entry is about, if any. */
function subjectOf({ callId, parent, item, decision }: StoredEntry): string | undefined {
  return callId ?? parent ?? item?.toolCallId ?? decision?.id
}

function subjectsMadeBy({ type, id, items = [] }: StoredEntry): (string | undefined)[] {
  if (type === 'call' || type === 'ask') return [id]
  return items.flatMap((item) => (item.type === 'tool_call' ? item.id : []))
}
