import { toJson, type Json } from './json.ts'

/** An agent's state, overlaid with what `setState` has written to the thread. */
export type State = Readonly<Record<string, unknown>>

/** Top-level keys of the state to replace, as the log holds them. */
export type StatePatch = Record<string, Json>

/** A patch as JSON. A key set to `undefined` becomes `null`, since JSON would drop it and leave the old value. */
export function toPatch(patch: State): StatePatch {
  return Object.fromEntries(Object.entries(patch).map(([key, value]) => [key, toJson(value)]))
}
