import { messageOf } from '../contracts/errors.ts'
import { failure, mayHaveTakenEffect, type ToolOutcome } from '../contracts/items.ts'
import { stop, throwIfStopped, withChildStopper, type Stopper } from '../contracts/stopper.ts'
import type { Tool } from './types.ts'

/**
 * Does `work` within the tool's `timeoutMs`. `work` must reject soon after its stopper stops.
 * Whatever it throws becomes a failed outcome, unless `parent` has stopped, which is thrown on.
 */
export function withTimeout<T>(
  { name, timeoutMs }: Tool,
  parent: Stopper,
  work: (stopper: Stopper) => Promise<T>,
): Promise<T | ToolOutcome<never>> {
  return withChildStopper(parent, async (stopper) => {
    const timeOut = (): void => {
      const message = `"${name}" timed out after ${timeoutMs} ms. ${mayHaveTakenEffect}`
      stop(stopper, new DOMException(message, 'TimeoutError'))
    }
    const timer = timeoutMs && setTimeout(timeOut, timeoutMs)
    try {
      return await work(stopper)
    } catch (error) {
      throwIfStopped(parent)
      return stopper.reason ? failure('timeout', stopper.reason.message) : failure('failed', messageOf(error))
    } finally {
      clearTimeout(timer)
    }
  })
}
