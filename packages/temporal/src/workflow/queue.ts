import { kindOf, newTurnIdOf } from '../inputs.ts'
import type { Delivery, Outcome } from '../protocol.ts'
import { release } from './holder.ts'

/** The inputs of a thread that have not ended, and the outcomes of those that have. The first is being run. */
export interface Queue {
  deliveries: Delivery[]
  outcomes: Map<string, Outcome>
}

/** Whether a delivery is waiting or being run. */
export function isQueued({ deliveries }: Queue, id: string): boolean {
  return deliveries.some((delivery) => delivery.id === id)
}

/** Adds a delivery to a queue that is not empty. A cancel goes right behind the input whose turn it is to end. */
export function addBehind({ deliveries }: Queue, delivery: Delivery): void {
  const target = kindOf(delivery) === 'cancel' ? indexOfTarget(deliveries, delivery) : -1
  deliveries.splice(target < 0 ? deliveries.length : target + 1, 0, { ...delivery, needsOffer: true })
}

/** Takes a delivery out of the queue, and keeps its outcome for whoever waits for it. */
export async function finish(
  { deliveries, outcomes }: Queue,
  delivery: Delivery,
  outcome: Outcome | undefined,
): Promise<void> {
  if (outcome) outcomes.set(delivery.id, outcome)
  deliveries.splice(deliveries.indexOf(delivery), 1)
  await release(delivery)
}

/** Whether `delivery` is a cancel that names the turn which `message` begins. */
export function cancels(delivery: Delivery, message: Delivery): boolean {
  return kindOf(delivery) === 'cancel' && delivery.turnId !== undefined && delivery.turnId === newTurnIdOf(message)
}

function indexOfTarget(deliveries: Delivery[], cancel: Delivery): number {
  const named = deliveries.findIndex((delivery) => cancels(cancel, delivery))
  return named >= 0 ? named : deliveries.findIndex((delivery) => kindOf(delivery) !== 'cancel')
}
