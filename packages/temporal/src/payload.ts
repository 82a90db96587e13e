/** Temporal would retry a payload over 2 MB for ever, blocking the thread. The rest is room for a codec. */
export const maxPayloadBytes = 1_500_000

/** Whether a value is small enough to go through Temporal. */
export function fitsPayload(value: object): boolean {
  return new TextEncoder().encode(JSON.stringify(value)).length <= maxPayloadBytes
}
