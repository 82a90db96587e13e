import { heartbeatMs, openEventStream, type EventStream } from './event-stream.ts'
import type { Failure } from './failures.ts'
import { waitsWhileBusy } from './options.ts'
import { createPresenter } from './presenter.ts'
import type { Submission } from './protocol.ts'
import type { TurnEvents } from './turn-events.ts'
import type { Visit } from './visit.ts'

/** Sends a turn as a streamed response. Rejects with any error before the turn's start, which can still be a status. */
export function respond(events: TurnEvents, submission: Submission, visit: Visit): Promise<Response> {
  const { protocol, options, request } = visit
  // Only watching is given up with the connection. A turn is kept alive if the platform or the client says so.
  const isWatching = submission.action === 'join'
  const waitUntil = isWatching ? undefined : options.waitUntil
  const outlivesConnection = !isWatching && (waitUntil || submission.detach)
  const controller = new AbortController()
  const hangUp = (): void => void (outlivesConnection || controller.abort())
  if (request.signal.aborted) hangUp()
  request.signal.addEventListener('abort', hangUp)

  return new Promise((resolve, reject) => {
    let stream: EventStream | undefined

    function open(): EventStream {
      if (stream) return stream
      stream = openEventStream(protocol, hangUp)
      resolve(stream.response)
      return stream
    }

    async function work(): Promise<void> {
      const presenter = createPresenter(submission, visit, (frames) => open().send(frames))
      // A message may wait long for its turn, and the heartbeat cannot start before the headers are out.
      const patience = waitsWhileBusy(options) ? setTimeout(open, heartbeatMs) : undefined
      let ending: Promise<void> | undefined
      try {
        for await (const event of events(controller.signal)) {
          await presenter.show(event)
          if (event.type !== 'turn.end' || event.result.reason !== 'cancelled') continue
          // The run may go on, for a background call. Unless something else keeps that alive, the connection has to.
          await (ending = presenter.end())
          if (outlivesConnection) stream?.close()
        }
        await (ending ?? presenter.end())
      } catch (error) {
        if (stream) presenter.fail(error instanceof Response ? await lateRefusal(error) : visit.report(error))
        else reject(error)
      } finally {
        clearTimeout(patience)
        request.signal.removeEventListener('abort', hangUp)
        stream?.close()
      }
    }

    // The work starts only once the platform has taken it, so a `waitUntil` that throws leaves nothing running.
    let start: ((work: Promise<void>) => void) | undefined
    const done = new Promise<void>((settle) => (start = settle))
    waitUntil?.(done)
    start?.(work())
  })
}

/** What `onMessage` has answered, once it is too late for a status. */
async function lateRefusal(response: Response): Promise<Failure> {
  const message = await response.text().catch(() => '')
  return { status: response.status, code: 'forbidden', message: message || 'The message was refused.' }
}
