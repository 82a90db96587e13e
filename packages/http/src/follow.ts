import { StorageError, watch, type AgentEvent } from 'pawl'
import { openEventStream } from './event-stream.ts'
import { hasEnded } from './exchanges.ts'
import { createFramer } from './frames.ts'
import { defaultPageSize, readHistory, type History } from './history.ts'
import type { Visit } from './visit.ts'

// A client is admitted once for each connection, so one that has lost its rights must not follow for ever.
const longestFollowMs = 5 * 60_000
// Each frame repeats a whole message, so the longer that is, the longer the pause before the next.
const shortestPauseMs = 50
const longestPauseMs = 1000
const charactersPerMs = 200

/** Answers `GET ?threadId=ID&follow`: the latest page of history, and then whatever changes in it. */
export async function follow(
  visit: Visit,
  last: number = defaultPageSize,
  deadline: number,
  senderTag: string | undefined,
): Promise<Response> {
  const { reader, audience, request } = visit
  let history = await readHistory(reader.found, audience, { last })
  /** What `watch` has given of the last turn, which includes words that are not stored yet. */
  let live: AgentEvent[] = []
  /** `watch` begins with the last turn, which says nothing new if that had ended. */
  let isReplaying = history.transcripts.slice(-1).some(({ exchange }) => hasEnded(exchange))
  let turnsSeen = 0
  let isStale = false

  const controller = new AbortController()
  const { signal } = controller
  const hangUp = (): void => controller.abort()
  const stream = openEventStream({}, hangUp)
  const nextFrame = createFramer(visit)
  const alarm = createAlarm(signal)

  function take(event: AgentEvent): void {
    const exchange = history.transcripts.at(-1)?.exchange
    const isOfLastTurn = event.turnId === exchange?.turn.turnId
    if (isReplaying && isOfLastTurn) return void (isReplaying = event.type !== 'turn.end')
    isReplaying = false
    if (event.turnId !== live[0]?.turnId) {
      live = []
      turnsSeen++
    }
    isStale ||= !isOfLastTurn || exchange.turn.status !== 'running' || changesMoreThanItsMessage(event, live)
    addEvent(live, event)
  }

  async function listen(): Promise<void> {
    for await (const event of watch(reader.live, { follow: true, signal })) {
      if (event.type === 'inbox') isStale = true
      else take(event)
      alarm.ring()
    }
  }

  async function tell(): Promise<void> {
    while (!signal.aborted) {
      if (isStale) {
        isStale = false
        reader.forget()
        // The page grows with the thread, so that the client goes on hearing of every message that it was given.
        history = await readHistory(reader.found, audience, { last: last + turnsSeen + 1 })
      }
      const { frame, size } = nextFrame(history, live)
      if (frame) stream.send([{ ...frame, senderTag }])
      const pauseMs = Math.min(Math.max(size / charactersPerMs, shortestPauseMs), longestPauseMs)
      do await sleep(pauseMs, signal)
      while (stream.isBehind() && !signal.aborted)
      await alarm.wait(msUntilDue(history))
    }
  }

  const timeLimit = setTimeout(hangUp, Math.min(deadline - Date.now(), longestFollowMs))
  if (request.signal.aborted) hangUp()
  request.signal.addEventListener('abort', hangUp)
  // A store ends a watch when it runs out of queries or the thread is deleted. The client then connects again, and an
  // error that lasts is reported there.
  void Promise.all([tell(), listen()])
    .catch((error) => error instanceof StorageError || visit.report(error))
    .finally(() => {
      hangUp()
      clearTimeout(timeLimit)
      request.signal.removeEventListener('abort', hangUp)
      stream.close()
    })
  return stream.response
}

/** A pause may open requests, and the result of a background call belongs to an earlier message too. */
function changesMoreThanItsMessage(event: AgentEvent, earlier: AgentEvent[]): boolean {
  if (event.type !== 'tool.result') return event.type === 'turn.end' || event.type === 'input'
  return !earlier.findLast((each) => each.type === 'tool.call' && each.toolCallId === event.toolCallId)
}

/** Words are joined as they come, so that a long answer is not retold word by word for each frame. */
function addEvent(events: AgentEvent[], event: AgentEvent): void {
  const last = events.at(-1)
  const isWords = event.type === 'text.delta' || event.type === 'reasoning.delta'
  if (isWords && last?.type === event.type && last.path.at(-1) === event.path.at(-1)) {
    events[events.length - 1] = { ...event, delta: last.delta + event.delta }
  } else events.push(event)
}

/** A thread becomes due with no entry being written, as when a sleep ends. */
function msUntilDue({ dueAt = 0 }: History): number {
  const ms = dueAt - Date.now()
  return ms > -longestPauseMs && ms < longestFollowMs ? Math.max(ms, 0) : longestFollowMs
}

/** `wait` ends once `ring` has been called since the last wait ended, or after `ms`, or on an abort. */
function createAlarm(signal: AbortSignal): { ring(): void; wait(ms: number): Promise<void> } {
  let rung = new AbortController()
  const ring = (): void => rung.abort()
  signal.addEventListener('abort', ring)
  return {
    ring,
    async wait(ms) {
      await sleep(ms, rung.signal)
      rung = new AbortController()
    },
  }
}

function sleep(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(end, ms)
    function end(): void {
      clearTimeout(timer)
      signal.removeEventListener('abort', end)
      resolve()
    }
    if (signal.aborted) end()
    else signal.addEventListener('abort', end)
  })
}
