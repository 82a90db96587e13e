import { ConfigError, PawlError, RunnerError } from 'pawl'
import type { ReaderFactory, StreamRequest } from '../transport/send.ts'

/** Runs the caller's own code, whose mistakes must not pass for a response that cannot be read. */
function callersOwn<Value>(what: string, work: () => Value): Value {
  try {
    return work()
  } catch (cause) {
    throw cause instanceof PawlError ? cause : new RunnerError(`The runner's ${what} threw ${cause}`, { cause })
  }
}

/** Reports what a reader throws as the runner's own mistake. */
export function guardedReader<Result>(createReader: ReaderFactory<Result>): ReaderFactory<Result> {
  return (emit) => {
    const reader = createReader(emit)
    return {
      event: (payload, name) => callersOwn('reader', () => reader.event(payload, name)),
      json: (body) => callersOwn('reader', () => reader.json?.(body)),
      spent: () => callersOwn('reader', () => reader.spent?.()),
      end: (sawDone) => callersOwn('reader', () => reader.end(sawDone)),
    }
  }
}

/** The same for a `classify` hook. */
export function guardedClassify(classify: StreamRequest['classify']): StreamRequest['classify'] {
  return classify && ((body, status) => callersOwn('"classify" hook', () => classify(body, status)))
}

/** Headers that are known only as a request is made. The platform's own error for a bad one would quote its value. */
export function guardedHeaders(owner: string, headers: Record<string, string>): Record<string, string> {
  try {
    return Object.fromEntries(new Headers(headers))
  } catch {
    throw new ConfigError(`${owner}: a request's headers have a character that a header cannot hold. Remove it.`)
  }
}
