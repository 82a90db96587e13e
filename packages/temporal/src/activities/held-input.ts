import { ApplicationFailure, type Context as ActivityContext } from '@temporalio/activity'
import { names, type Delivery } from '../protocol.ts'

/** A delivery's input, which is fetched if a workflow of its own holds it. */
export async function inputOf({ input, heldBy }: Delivery, activity: ActivityContext): Promise<Delivery['input']> {
  if (heldBy === undefined) return input
  try {
    return await activity.client.workflow.getHandle(heldBy).query(names.input)
  } catch (error) {
    if (Object(error).name !== 'WorkflowNotFoundError') throw error
    throw ApplicationFailure.nonRetryable(`The workflow "${heldBy}", which held an input, is gone. Send it again.`)
  }
}
