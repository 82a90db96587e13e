import { checkOptions, PawlError, ThreadBusyError, type ToolErrorCode, type ToolResultItem } from 'pawl'
import type * as v from 'valibot'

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
    return checkOptions(what, schema, value)
  } catch (error) {
    throw malformed((error as Error).message)
  }
}

const clientFaults: Record<string, { status: number; message?: string }> = {
  decision: { status: 400 },
  thread_busy: { status: 409 },
  thread_paused: { status: 409, message: 'The last turn is unfinished. Decide what it waits for, or carry it on.' },
  turn_conflict: { status: 409, message: 'A message with this id was sent with other content. Give it a new id.' },
  aborted: { status: 499 },
}

/** Sorts an error into the client's fault, which it is told about, and the server's (500), which it is not. */
export function describeFailure(error: unknown, expose: boolean = false): Failure {
  if (error instanceof Refusal) return error
  const code = error instanceof PawlError ? error.code : 'internal'
  const text = error instanceof Error ? error.message : String(error)
  const fault = clientFaults[code]
  if (!fault)
    return { status: 500, code, message: expose ? text : `The server could not finish the request (${code}).` }
  const wait = error instanceof ThreadBusyError && { 'retry-after': String(Math.ceil(error.retryAfterMs / 1000)) }
  return { code, message: text, ...fault, headers: { ...wait } }
}

const toolFailures: Record<ToolErrorCode, string> = {
  unknown_tool: 'There is no such tool.',
  invalid_input: 'The arguments were invalid.',
  invalid_output: 'The output was invalid.',
  failed: 'The tool failed.',
  timeout: 'The tool timed out. It may still have taken effect.',
  denied: 'The call was denied.',
  expired: 'The request for approval expired.',
  cancelled: 'The call was cancelled.',
  outcome_unknown: 'The tool was interrupted. It may have taken effect.',
}

/** The result without its error's own text, which was written for the model and may quote an exception. */
export function withoutDetail(result: ToolResultItem): ToolResultItem {
  return result.ok ? result : { ...result, error: toolFailures[result.code] }
}
