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
  item?: { toolCallId: string; toolName: string }
  error?: { code: string; message: string }
}

/** The last `count` turns, or the last of those before the turn with the id `before`. */
export interface Wanted {
  count: number
  before: string | undefined
}

/** How far back a call is looked for. The turn that ends an older one lacks its arguments, and nothing else. */
const turnsToSearch = 100
const unreadArguments = 'Its arguments are in the turn that made it, which is far back.'
/** What bears on the turn in which a background call goes on: its tokens, when its steps begin, and what it is told. */
const typesThatBearOnTurn = new Set(['step', 'spend', 'background', 'result', 'deliver'])

/**
 * Makes a log of its own from a stretch in the middle of one, in which the wanted turns are as they were. It gives
 * nothing if the stretch lacks some of them, or a call that they have to do with and that may be near.
 */
export function standAlone(entries: readonly StoredEntry[], { count, before }: Wanted): StoredEntry[] | undefined {
  const firstLease = entries.findIndex(({ type }) => type === 'lease')
  const start = entries.findIndex(({ type }, at) => at > firstLease && type === 'turn')
  const end =
    before === undefined
      ? entries.length
      : entries.findIndex(({ type, turnId }) => type === 'turn' && turnId === before)
  const turnStarts = entries.flatMap(({ type }, at) => (type === 'turn' && at < end ? at : []))
  const firstWanted = turnStarts.at(-count) ?? -1
  const lease = entries.findLast(({ type }, at) => type === 'lease' && at < start)
  const firstTurn = entries[start]
  if (!lease || !firstTurn || firstWanted <= start) return undefined

  const rest: StoredEntry[] = []
  const turnIds = new Set([firstTurn.turnId])
  // An entry that is about no call is always kept.
  const subjects = new Set<string | undefined>([undefined])
  /** By the id of each call from before the stretch that needs a stand-in, its result if that has come. */
  const olderCalls = new Map<string | undefined, StoredEntry['item']>()
  for (let at = start + 1; at < entries.length; at++) {
    const entry = entries[at] as StoredEntry
    const subject = subjectOf(entry)
    if (!subjects.has(subject)) {
      const isWanted = at > firstWanted && at < end
      if (isWanted && turnStarts.length < turnsToSearch) return undefined
      // A result may be given to the agent in a later turn than the one that it came in.
      if (isWanted ? !typesThatBearOnTurn.has(entry.type) : entry.type !== 'result') continue
      if (entry.type === 'deliver' && !olderCalls.get(subject)) return undefined
      olderCalls.set(subject, entry.item ?? olderCalls.get(subject))
    }
    if (entry.type === 'checkpoint' || entry.type === 'unload') continue
    for (const id of subjectsMadeBy(entry)) subjects.add(id)
    if (namesTurn(entry)) turnIds.add(entry.turnId)
    const rewind = entry.rewind === undefined || turnIds.has(entry.rewind) ? entry.rewind : firstTurn.turnId
    // Like `unload`, `leftOut` counts on the history before, and changes nothing else.
    rest.push({ ...entry, rewind, leftOut: undefined })
  }
  return [lease, ...standInTurn(firstTurn, olderCalls), ...rest]
}

/**
 * Begins a turn that is not shown, and stands for all before it. A rewind or `regenerate()` can go back to it, and it
 * has left each of the older calls in the background, with a sub-agent in case it had one.
 */
function standInTurn(
  { turnId, writer, at }: StoredEntry,
  olderCalls: ReadonlyMap<string | undefined, StoredEntry['item']>,
): StoredEntry[] {
  const calls = [...olderCalls].flatMap(([id = '', result]) => {
    const call: Item = { type: 'tool_call', id, name: result?.toolName ?? 'unknown', arguments: unreadArguments }
    return [
      { type: 'step', items: [call], finishReason: 'stop', usage: {} },
      { type: 'child', callId: id, input: [] },
      { type: 'background', callId: id },
    ]
  })
  return [{ type: 'turn', turnId, input: [] }, ...calls].map((fact) => ({ v: 3, ...fact, writer, at }))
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
