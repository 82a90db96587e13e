/** Further attempts that a runner makes unless told otherwise. */
export const defaultRetries = 2

/** How long to wait before a retry, counted from 1: what the provider asked for, up to a minute, or else a backoff. */
export function waitMs(retry: number, askedMs: number | undefined): number {
  return Math.min(askedMs ?? Math.min(250 * 2 ** retry, 8000) * (1 - Math.random() / 4), 60_000)
}
