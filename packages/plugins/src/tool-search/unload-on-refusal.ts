import type { Runner, RunnerContext, RunnerResult, StepContext } from 'pawl'
import { isOverflow, isRefusal } from '../refusals.ts'
import { listedByLastUse, unload } from './loaded.ts'

/**
 * Sends a request, and if it is refused tries once without the loaded tools that the last step did not use. Providers
 * cap the number of tools and refuse some schemas, and what a thread has loaded would be sent with every later message.
 */
export async function unloadingOnRefusal(
  request: RunnerContext,
  send: Runner,
  ctx: StepContext,
): Promise<RunnerResult> {
  try {
    return await send(request)
  } catch (error) {
    const unused = isRefusal(error) || isOverflow(error) ? listedByLastUse(request, ctx.state).earlier : []
    if (unused.length === 0) throw error
    const result = await send({ ...request, tools: request.tools.filter((tool) => !unused.includes(tool)) })
    // Only now is it known that the tools were the cause.
    unload(ctx, request.tools, unused, 'the provider refused the request')
    return result
  }
}
