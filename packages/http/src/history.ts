import { ConfigError, type AgentEvent, type PendingRequest, type Thread, type ThreadView } from 'pawl'
import type { Audience } from './audience.ts'
import { cutOffEvents, hasEnded, messageIdOf, type Exchange } from './exchanges.ts'
import { malformed } from './failures.ts'
import { createNarrator, type Update } from './narrator.ts'
import { openingOf, type GivenAnswer } from './opening.ts'
import { readRecord, type Page, type ThreadRecord } from './record.ts'
import { shownMessages, type ShownMessage } from './user-message.ts'

/** One exchange, as far as the client may know it. */
export interface Transcript {
  exchange: Exchange
  opening: (ShownMessage | GivenAnswer)[]
  updates: Update[]
  /** The open requests of its own calls. */
  pending: PendingRequest[]
}

/** A page of a thread, as far as the client may know it. */
export interface History extends Pick<
  ThreadView,
  'status' | 'reason' | 'error' | 'wakeAt' | 'dueAt' | 'pending' | 'decisions'
> {
  transcripts: Transcript[]
  /** The messages that wait in the inbox. Only the latest page has them. */
  queued: ShownMessage[]
  /** What to pass as `before` for the page before this one, if there is one. */
  before: string | undefined
}

/** How many exchanges a page holds, unless the handler or the query says otherwise. */
export const defaultPageSize = 50

// Vercel refuses a response of more than 4.5 MB, and Lambda one of more than 6 MB.
const maxPageBytes = 4_000_000

/** Reads a page of history. Its `last` counts exchanges. */
export async function readHistory(thread: Thread, audience: Audience, page: Page): Promise<History> {
  const { last = defaultPageSize, before } = page
  const record = await readPage(thread, last, before).catch((error) => {
    const isUnknownTurn = before !== undefined && error instanceof ConfigError
    throw isUnknownTurn ? malformed('"before" names no turn of this thread. Take it from the page after.') : error
  })
  const { status, reason, error, wakeAt, dueAt } = record
  const exchanges = record.exchanges.slice(-last)
  await audience.recallCalls(exchanges.flatMap(({ events }) => events))
  const pending = await audience.requests(record.pending, record.turns.at(-1)?.turnId ?? '')
  const queued = before === undefined ? queuedMessages(record) : []
  const transcripts = latestWithin(maxPageBytes - sizeOf(queued), transcriptsOf(exchanges, pending, audience))
  return {
    status,
    reason,
    error: error && audience.error(error),
    wakeAt,
    dueAt,
    pending,
    decisions: record.decisions,
    transcripts,
    queued,
    before: transcripts.length < record.exchanges.length ? transcripts[0]?.exchange.firstTurnId : undefined,
  }
}

/** What the answer to a GET says of a thread in both protocols, besides its messages. */
export function overviewOf({ status, reason, error, wakeAt, dueAt = Infinity, queued, before }: History): object {
  const isDue = status !== 'running' && dueAt <= Date.now()
  const queuedIds = queued.map(({ id }) => id)
  return {
    status,
    reason,
    error,
    wakeAt,
    before,
    ...(isDue && { isDue }),
    ...(queued.length > 0 && { queued: queuedIds }),
  }
}

/** As many of the last transcripts as fit in `room` bytes, and at least one. */
function latestWithin(room: number, transcripts: Transcript[]): Transcript[] {
  const tooMany = transcripts.findLastIndex(({ opening, updates }) => (room -= sizeOf([opening, updates])) < 0)
  return transcripts.slice(Math.min(tooMany + 1, transcripts.length - 1))
}

function sizeOf(value: unknown): number {
  return new TextEncoder().encode(JSON.stringify(value)).length
}

/** An edit that waits is left out, because the message that it replaces is still there under the same id. */
function queuedMessages({ queued }: ThreadRecord): ShownMessage[] {
  return queued.flatMap(({ turnId, messages, at }) =>
    messageIdOf(turnId) === turnId ? shownMessages(turnId, messages, at) : [],
  )
}

/** Reads whole exchanges, and at least one more than is wanted, which shows that there are older ones. */
async function readPage(thread: Thread, last: number, before: string | undefined): Promise<ThreadRecord> {
  for (let turns = last + 1; ; turns *= 2) {
    const record = await readRecord(thread, { last: turns, before })
    const isWhole = !record.exchanges.slice(-last).some(({ isCut }) => isCut)
    if ((isWhole && record.exchanges.length > last) || record.turns.length < turns) return record
  }
}

/** A background call may end in a later exchange. Its result is told there, and also where the call was made. */
function transcriptsOf(exchanges: Exchange[], pending: PendingRequest[], audience: Audience): Transcript[] {
  const makers = new Map<string, Exchange>()
  const lateResults = new Map<Exchange, AgentEvent[]>()
  for (const exchange of exchanges) {
    lateResults.set(exchange, [])
    for (const event of exchange.events) {
      if (event.type === 'tool.call') makers.set(event.toolCallId, exchange)
      const maker = event.type === 'tool.result' && makers.get(event.toolCallId)
      if (maker && maker !== exchange) lateResults.get(maker)?.push(event)
    }
  }
  return [...lateResults].map(([exchange, results]) => {
    const wordsSoFar = hasEnded(exchange) ? [] : cutOffEvents(exchange.turn)
    const events = [...exchange.events, ...wordsSoFar, ...results]
    return {
      exchange,
      opening: openingOf(exchange, audience),
      updates: createNarrator(audience).retell(events, exchange.turn.status === 'running'),
      pending: pending.filter(({ toolCallId }) => makers.get(toolCallId) === exchange),
    }
  })
}
