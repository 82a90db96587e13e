import { approve, createAgent, run, tool } from 'pawl'
import { chat } from 'pawl/chat'
import { compaction } from 'pawl/plugins'
import { postgres } from 'pawl/storage'
import pg from 'pg'
import { instructions } from '../scenario.js'

// `index`, `unload` and `whileBusy` are the defaults. They are spelled out so that 0.2 does the same.
export async function open({ databaseUrl, baseURL, tools, migrate, compacts = false, readOnly = false }) {
  const store = postgres(new pg.Pool({ connectionString: databaseUrl, idleTimeoutMillis: 0 }), { index: true })
  if (migrate) await store.list()
  const runner = chat({ baseURL, apiKey: 'none', model: 'scripted' })
  const agent = createAgent({
    instructions,
    runner,
    plugins: compacts ? [compaction({ runner, maxTokens: 8000, unload: true })] : [],
    tools: tools.map(({ name, description, schema, needsApproval = false, execute }) =>
      tool({
        name,
        description,
        parameters: schema,
        approval: needsApproval,
        readOnly: readOnly && name === 'lookup',
        execute: (input, ctx) => execute(input, ctx.idempotencyKey),
      }),
    ),
  })
  const threadOf = (id) => store.thread(id, { labels: { tenant: 'acme', user: 'u1' } })

  async function drive(input, { thread, id, onText }) {
    const onEvent = (event) => void (event.type === 'text.delta' && onText(event.delta))
    const { pending } = await run(agent, input, { thread: threadOf(thread), turnId: id, whileBusy: 'wait', onEvent })
    return pending?.[0]?.id
  }

  /** Runs each turn on a log of its own and appends that log, which avoids rereading the thread each time. */
  async function pad({ thread, text, turns }) {
    const target = threadOf(thread)
    const entries = []
    for (let turn = 0; turn < turns; turn++) {
      const log = []
      const read = async (from = 0) => log.slice(from)
      await run(agent, text, { thread: { id: thread, read, append: async (_, added) => log.push(...added) > 0 } })
      entries.push(...log)
    }
    await target.append((await target.read()).length, entries)
  }

  async function padInPlace({ turns, ...message }) {
    for (let turn = 0; turn < turns; turn++) await drive(message.text, message)
  }

  return {
    say: (message) => drive(message.text, message),
    recover: (message) => drive(message.text, message),
    approve: ({ thread, ticket, onText }) => drive(approve(ticket), { thread, onText }),
    pad: compacts ? padInPlace : pad,
  }
}
