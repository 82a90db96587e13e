import { run, type Agent, type AgentEvent, type AgentInput, type RunOptions } from 'pawl'
import { openEventStream, type EventStream } from './event-stream.ts'
import type { Failure } from './failures.ts'
import type { CommonOptions } from './options.ts'
import type { Encoder, Protocol, Submission, ThreadRecord } from './protocol.ts'
import { createNarrator, type Narrator } from './updates.ts'

/** A POST that has been accepted. */
export interface Exchange {
  protocol: Protocol
  options: CommonOptions
  request: Request
  submission: Submission
  record: ThreadRecord
  agent: Agent
  input: AgentInput | AgentInput[]
  runOptions: RunOptions & { context: unknown }
  /** Logs an error if it is the server's, and says what the client may know. */
  report(error: unknown, request: Request): Failure
}

interface Outlet {
  stream: EventStream
  narrator: Narrator
  encoder: Encoder
}

/** Runs the turn as a streamed response. Rejects with any error before the turn's start, which can still be a status. */
export function respond(exchange: Exchange): Promise<Response> {
  const { protocol, options, request, submission, record } = exchange
  const controller = new AbortController()
  const hangUp = (): void => void (options.waitUntil || controller.abort())
  if (request.signal.aborted) hangUp()
  request.signal.addEventListener('abort', hangUp)

  return new Promise((resolve, reject) => {
    let outlet: Outlet | undefined

    function begin(turnId: string): void {
      const narrator = createNarrator(turnId, options.exposeErrors)
      const encoder = submission.encoder(record, turnId)
      const turn = record.turns.find((each) => each.turnId === turnId)
      outlet = { stream: openEventStream(protocol, hangUp), narrator, encoder }
      resolve(outlet.stream.response)
      outlet.stream.send(encoder.begin(turn ? narrator.retell(turn) : []))
    }

    function onEvent(event: AgentEvent): void {
      if (event.type === 'turn.start') return begin(event.turnId)
      if (!outlet) return
      const { stream, narrator, encoder } = outlet
      stream.send((event.type === 'turn.end' ? narrator.close() : narrator.tell(event)).flatMap(encoder.update))
    }

    async function work(): Promise<void> {
      try {
        const runOptions = { ...exchange.runOptions, signal: controller.signal, onEvent }
        const { status, reason, output, text, pending } = await run(exchange.agent, exchange.input, runOptions)
        outlet?.stream.send(outlet.encoder.end({ status, reason, pending, ...(output !== text && { output }) }))
      } catch (error) {
        if (outlet) outlet.stream.send(outlet.encoder.fail(exchange.report(error, request)))
        else reject(error)
      } finally {
        request.signal.removeEventListener('abort', hangUp)
        outlet?.stream.close()
      }
    }

    // The work starts only once the platform has taken it, so a `waitUntil` that throws leaves nothing running.
    let start: ((work: Promise<void>) => void) | undefined
    const done = new Promise<void>((settle) => (start = settle))
    options.waitUntil?.(done)
    start?.(work())
  })
}
