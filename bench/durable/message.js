import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'

/** A message for a worker, on a new thread unless one is named. */
export const message = (text, thread = randomUUID()) => ({ text, thread, id: randomUUID() })

/** Waits until the database has been quiet for a while, so that writes made after the answer are counted. */
export async function settle({ proxy }) {
  for (let seen; seen !== proxy.counts.roundTrips;) {
    seen = proxy.counts.roundTrips
    await sleep(120 + 4 * proxy.delayMs)
  }
}

/** Makes one call, and fails unless it gave the whole answer or paused. */
export async function checked(rig, worker, method, input) {
  const outcome = await worker.call(method, input)
  const answered = outcome.text?.trim().split(' ').length === 60
  if (outcome.error || !(answered || outcome.ticket))
    throw new Error(`${rig.name} ${method}: ${outcome.error ?? 'no whole answer'}`)
  return outcome
}

/** One checked call, with what the model and the proxy saw of it. */
export async function observed(rig, worker, method, input) {
  rig.model.requests = []
  rig.proxy.reset()
  const outcome = await checked(rig, worker, method, input)
  await settle(rig)
  return { ...outcome, ...rig.proxy.counts, requests: rig.model.requests }
}
