import { createAgent, run, tool, type Runner, type ToolContext } from 'pawl'
import { compaction, largeResults, toolSearch } from 'pawl/plugins'

declare const runner: Runner

const whoAmI = tool({ name: 'who_am_i', execute: (_input, ctx: ToolContext<{ userId: string }>) => ctx.context.userId })
const ping = tool({ name: 'ping', execute: () => 'pong' })

const plugins = [toolSearch([whoAmI, ping]), largeResults(), compaction({ runner, maxTokens: 1000 })]
await run(createAgent({ runner, plugins }), 'Hi', { context: { userId: 'u' } })
// @ts-expect-error A hidden tool's context is required like any other's.
await run(createAgent({ runner, plugins }), 'Hi')

await run(createAgent({ runner, plugins: [toolSearch([ping, { name: 'plain', execute: () => 1 }])] }), 'Hi')
