/** Temporal would retry a payload over 2 MB for ever, blocking the thread. The rest is room for a codec. */
export const maxPayloadBytes = 1_500_000

/**
 * A workflow's history gets a copy of an input with each activity, and Temporal terminates it at 50 MB. So an input
 * larger than this waits in a workflow of its own.
 */
export const maxQueuedBytes = 4000

/** The size of a value's JSON. */
export function bytesOf(value: unknown): number {
  return new TextEncoder().encode(JSON.stringify(value)).length
}

/** Whether a value is small enough to go through Temporal. */
export function fitsPayload(value: object): boolean {
  return bytesOf(value) <= maxPayloadBytes
}
