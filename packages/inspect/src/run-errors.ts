import type { StoredEntry } from './stretch.ts'

/** An error that ended a run. */
export interface RunError {
  code: string
  message: string
  at?: number | undefined
}

/** By the id of a turn, the errors that ended its runs. */
export type RunErrors = Map<string | undefined, RunError[]>

/** Those of the turns that begin among `entries`. `readThread` gives a turn's `error` only until it is carried on, or ended. */
export function runErrorsIn(entries: readonly StoredEntry[]): RunErrors {
  const byTurn: RunErrors = new Map()
  let errors: RunError[] = []
  for (const { type, turnId, error, at } of entries) {
    if (type === 'turn') byTurn.set(turnId, (errors = []))
    if (type === 'end') errors = []
    if (type === 'release' && error && error.code !== 'aborted') errors.push({ ...error, at })
  }
  return byTurn
}
