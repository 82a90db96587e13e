import { RunnerError } from 'pawl'

/** The error for a response that ends before its provider has said that it is complete. */
export function cutShort(): RunnerError {
  return new RunnerError('The response ended before it was complete.', { kind: 'network', retryable: true })
}

/** The error for a response that breaks its API's rules. */
export function malformed(problem: string, cause?: unknown): RunnerError {
  return new RunnerError(`The response cannot be read: ${problem}`, { kind: 'protocol', cause })
}

/** The error for a response that passes a limit. */
export function tooLarge(what: string): RunnerError {
  return new RunnerError(`${what}, which is the limit.`, { kind: 'too_large' })
}

/** The error for a response that ends for a reason which is not known to be an ordinary one. Another try may do better. */
export function abnormalEnd(reason: string): RunnerError {
  return new RunnerError(`The model stopped with "${reason}".`, { kind: 'server', retryable: true })
}

/** A provider's own report of a failure, still to be read. `status` is that of a response that failed. */
export class Reported extends RunnerError {
  readonly body: unknown

  constructor(body: unknown, status?: number) {
    super('The provider reported a failure.', { status })
    this.body = body
  }
}
