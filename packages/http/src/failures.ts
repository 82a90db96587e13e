import { checkOptions, PawlError, RunnerError, StorageError, ThreadBusyError } from 'pawl'
import * as v from 'valibot'

/** What a client is told about an error. */
export interface Failure {
  status: number
  code: string
  message: string
  /** Whether the same request may succeed later. */
  retryable?: boolean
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
  forbidden: { status: 403, message: 'You may not use this thread.' },
  thread_busy: { status: 409, message: 'Another run holds this thread. Try again when it ends.' },
  thread_paused: { status: 409, message: 'The last turn is unfinished. Decide what it waits for, or carry it on.' },
  turn_conflict: { status: 409, message: 'A message with this id was sent with other content. Give it a new id.' },
  inbox_full: {
    status: 429,
    message: 'Too many messages are waiting for an answer. Try again when some have had one.',
  },
  aborted: { status: 499, message: 'The turn was aborted. It can be carried on.' },
}

// A lease lasts far longer than most turns need, so the time it has left is only an upper bound on the wait.
const longestRetryAfterSeconds = 2

/** Whether the store refused the input of a run for its size. Once a turn has begun, the fault is not the client's. */
export function isInputTooLarge(error: unknown): error is StorageError & Required<Pick<StorageError, 'tooLarge'>> {
  return error instanceof StorageError && error.tooLarge !== undefined && error.result === undefined
}

/** The status and the fixed sentence for an error's code. */
export function describeCode(code: string): Failure {
  return {
    code,
    ...(clientFaults[code] ?? { status: 500, message: `The server could not finish the request (${code}).` }),
  }
}

/** Sorts an error into the client's fault or the server's (500). Its own text is used only if `expose` is set. */
export function describeFailure(error: unknown, expose: boolean = false): Failure {
  if (error instanceof Refusal) return error
  if (isInputTooLarge(error)) {
    const { bytes, maxBytes } = error.tooLarge
    return new Refusal(413, 'too_large', `This takes ${bytes} bytes to store, and the limit is ${maxBytes}. Send less.`)
  }
  const failure = describeCode(error instanceof PawlError ? error.code : 'internal')
  const text = error instanceof Error ? error.message : error
  if (expose && typeof text === 'string') failure.message = text
  if (error instanceof RunnerError || error instanceof StorageError) failure.retryable = error.retryable
  if (error instanceof ThreadBusyError) failure.headers = retryAfter(error.retryAfterMs)
  if (failure.code === 'inbox_full') failure.headers = retryAfter(Infinity)
  return failure
}

/** Never 0, which would have a client try again without a pause. */
function retryAfter(longestWaitMs: number): Record<string, string> {
  const seconds = Math.min(Math.ceil(longestWaitMs / 1000), longestRetryAfterSeconds)
  return { 'retry-after': String(Math.max(1, seconds)) }
}
