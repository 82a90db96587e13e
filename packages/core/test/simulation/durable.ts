import { ToolCallError, type DurableContext, type Tool } from 'pawl'
import type { Input } from './agents.ts'
import { createRandom } from './random.ts'

/** What the durable tool returns: the `ref` of each inner call, with whether it succeeded. */
export type FlowOutput = { ref: number; got: [ref: number, ok: boolean][] }

/** The body of the durable tool. Its input picks its calls, so that each replay makes the same ones. */
export function flowBody(tools: Tool[]) {
  return async ({ ref }: Input, ctx: DurableContext): Promise<FlowOutput> => {
    const random = createRandom(ref)
    const got: FlowOutput['got'] = []
    let made = 0

    async function call(): Promise<void> {
      const input = { ref: 1000 + ref * 10 + made++, amount: random.between(1, 9) }
      const isCaught = random.chance(0.8)
      try {
        await ctx.call(`call ${input.ref}`, random.pick(tools), input)
        got.push([input.ref, true])
      } catch (error) {
        if (!(error instanceof ToolCallError)) throw error
        if (!isCaught) throw new Error('simulated failure of an inner call', { cause: error })
        got.push([input.ref, false])
      }
    }

    for (let left = random.between(1, 2); left > 0; left--) {
      await (random.chance(0.3) ? Promise.all([call(), call()]) : call())
      if (random.chance(0.25)) await ctx.sleep(`sleep ${left}`, random.pick([20, 3000, 100_000]))
    }
    return { ref, got }
  }
}
