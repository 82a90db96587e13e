import { checkOptions, PawlError, ThreadBusyError } from 'pawl'
import * as v from 'valibot'

/** What a client is told about an error. */
export interface Failure {
  status: number
  code: string
  message: string
  headers?: Record<string, string>
}

/** A fault in a request. Its message is written for the client. */
export class Refusal extends Error implements Failure {
  readonly status: number
  readonly code: string
  readonly headers: Record<string, string>

  constructor(status: number, code: string, message: string, headers: Record<string, string> = {}) {
    super(message)
    this.status = status
    this.code = code
    this.headers = headers
  }
}

/** The refusal of a request that cannot be understood. */
export function malformed(message: string): Refusal {
  return new Refusal(400, 'bad_request', message)
}

/** Checks something that a client sent, and refuses it with 400. */
export function checkSent<Output>(what: string, schema: v.GenericSchema<unknown, Output>, value: unknown): Output {
  try {
    // Collecting every fault of a 4 MiB body would take seconds, and a gigabyte.
    return checkOptions(what, v.config(schema, { abortEarly: true }), value)
  } catch (error) {
    throw malformed((error as Error).message)
  }
}

// An error's own text is never trusted: a schema, a runner or a hook may have put anything in it.
const clientFaults: Record<string, { status: number; message: string }> = {
  decision: {
    status: 400,
    message: "The request is closed or was decided otherwise, or the answer does not fit the tool's output.",
  },
  thread_busy: { status: 409, message: 'Another run holds this thread. Try again when it ends.' },
  thread_paused: { status: 409, message: 'The last turn is unfinished. Decide what it waits for, or carry it on.' },
  turn_conflict: { status: 409, message: 'A message with this id was sent with other content. Give it a new id.' },
  aborted: { status: 499, message: 'The turn was aborted. It can be carried on.' },
}

/** Sorts an error into the client's fault or the server's (500). Its own text is used only if `expose` is set. */
export function describeFailure(error: unknown, expose: boolean = false): Failure {
  if (error instanceof Refusal) return error
  const code = error instanceof PawlError ? error.code : 'internal'
  const fault = clientFaults[code] ?? { status: 500, message: `The server could not finish the request (${code}).` }
  const text = error instanceof Error ? error.message : error
  const wait = error instanceof ThreadBusyError && { 'retry-after': String(Math.ceil(error.retryAfterMs / 1000)) }
  return { ...fault, code, ...(expose && typeof text === 'string' && { message: text }), headers: { ...wait } }
}
