import { createAgent, memoryThread, tool, type PendingRequest, type Runner, type ToolContext } from 'pawl'
import { aguiHandler, uiMessageHandler } from 'pawl/http'
import * as v from 'valibot'
import { expectTypeOf } from 'vitest'

declare const runner: Runner

const whoAmI = tool({
  name: 'who_am_i',
  description: 'The signed-in user.',
  parameters: v.object({}),
  execute: (_input, ctx: ToolContext<{ userId: string }>) => ctx.context.userId,
})
const plain = createAgent({ runner })
const needy = createAgent({ runner, tools: [whoAmI], output: v.object({ name: v.string() }) })
const thread = () => memoryThread()
const caller = () => 'a'

for (const handler of [aguiHandler, uiMessageHandler]) {
  expectTypeOf(handler(plain, { thread })).toEqualTypeOf<(request: Request) => Promise<Response>>()
  handler(needy, { thread, caller, context: async (request) => ({ userId: request.url }) })
  handler(needy, { thread, contextFor: (userId = 'guest') => ({ userId }) })
  // @ts-expect-error A context needs a caller.
  handler(needy, { thread, context: () => ({ userId: 'a' }) })
  handler(plain, { thread, canDecide: (_request, pending) => !!expectTypeOf(pending).toEqualTypeOf<PendingRequest>() })
  // @ts-expect-error `thread` is required.
  handler(plain, {})
  // @ts-expect-error The agent's tool needs a context.
  handler(needy, { thread })
  // @ts-expect-error It needs another one.
  handler(needy, { thread, caller, context: () => ({ userId: 1 }) })
}
