// Makes one call of a memory tool as a caller, on a SQLite file, and prints its output.
import Database from 'better-sqlite3'
import { createAgent, run, type AgentPlugin, type Runner } from 'pawl'
import { memory } from 'pawl/plugins'
import { sqlite } from 'pawl/storage'

const [file, threadId, caller, name, args, fate] = process.argv.slice(2)
const store = sqlite(new Database(file))
const runner: Runner = async ({ items }) =>
  items.at(-1)?.type === 'tool_result'
    ? { items: [{ type: 'message', role: 'assistant', content: 'Done.' }] }
    : { items: [{ type: 'tool_call', id: 'call', name, arguments: args }] }
const killer: AgentPlugin = {
  name: 'killer',
  wrapTool: (_call, next) => next().finally(() => fate === 'die' && process.kill(process.pid, 'SIGKILL')),
}
const agent = createAgent({ runner, plugins: [memory({ store }), killer] })
const { toolResults } = await run(agent, 'Go', { thread: store.thread(threadId), turnId: 'one', caller, leaseMs: 2000 })
console.log(JSON.stringify(toolResults[0].output))
