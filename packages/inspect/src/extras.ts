import type { StoredEntry } from './stretch.ts'

/** An error that ended a run. */
export interface RunError {
  code: string
  message: string
  at?: number | undefined
}

/** What the log says and `readThread` leaves out. */
export interface Extras {
  /** By the id of a call, the keys of its `state` that hold only what it added to a list. */
  appends: Map<string, string[]>
  /** By the id of a turn, the errors that ended its runs. A turn's own `error` goes once it is carried on, or ended. */
  errors: Map<string | undefined, RunError[]>
}

/** The extras of the turns that begin among `entries`. */
export function extrasOf(entries: readonly StoredEntry[]): Extras {
  const extras: Extras = { appends: new Map(), errors: new Map() }
  let errors: RunError[] = []
  for (const { type, turnId, item, appends, error, at } of entries) {
    if (type === 'turn') extras.errors.set(turnId, (errors = []))
    if (type === 'end') errors = []
    if (type === 'release' && error && error.code !== 'aborted') errors.push({ ...error, at })
    if (item && appends) extras.appends.set(item.toolCallId, appends)
  }
  return extras
}
