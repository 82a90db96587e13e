import {
  condition,
  defineQuery,
  defineSignal,
  getExternalWorkflowHandle,
  isCancellation,
  setHandler,
} from '@temporalio/workflow'
import { names, type Delivery } from '../protocol.ts'

/** Nobody releases the input of a workflow that was cancelled. A query still works after this, until retention ends. */
const longestHold = '90 days'

/** The workflow that holds one large input until its thread has run it. */
export async function pawlInput(input: Delivery['input']): Promise<void> {
  let isReleased = false
  setHandler(defineQuery<Delivery['input']>(names.input), () => input)
  setHandler(defineSignal(names.release), () => void (isReleased = true))
  await condition(() => isReleased, longestHold)
}

/** Ends the workflow that holds a delivery's input, if there is one. */
export async function release({ heldBy }: Delivery): Promise<void> {
  if (heldBy === undefined) return
  try {
    await getExternalWorkflowHandle(heldBy).signal(names.release)
  } catch (error) {
    // It has already ended if the delivery was sent twice.
    if (isCancellation(error)) throw error
  }
}
