import { createOpenAICompatible } from '@ai-sdk/openai-compatible'
import { DBOS } from '@dbos-inc/dbos-sdk'
import { durableCalls } from '@dbos-inc/vercel-ai'
import { stepCountIs, streamText, tool, wrapLanguageModel } from 'ai'
import pg from 'pg'
import { instructions } from '../scenario.js'
import { openHistory } from './history.js'

export async function open({ databaseUrl, baseURL, tools, migrate = false, replica = 0 }) {
  const history = await openHistory(databaseUrl, migrate)
  const provider = createOpenAICompatible({ name: 'local', baseURL, apiKey: 'none', includeUsage: true })
  const model = wrapLanguageModel({ model: provider('scripted'), middleware: durableCalls() })
  const listener = { onText() {}, onWait() {} } // a worker runs one turn at a time

  const toTool = ({ name, description, schema, needsApproval, execute }) =>
    tool({
      description,
      inputSchema: schema,
      async execute(input, { toolCallId }) {
        if (needsApproval) {
          listener.onWait(DBOS.workflowID)
          await DBOS.recv('approval', 86_400)
        }
        return DBOS.runStep(() => execute(input, toolCallId), { name })
      },
    })
  const toolSet = Object.fromEntries(tools.map((spec) => [spec.name, toTool(spec)]))

  const turn = DBOS.registerWorkflow(
    async (thread, text) => {
      // Not a step, which would store a copy of the history for every turn.
      const earlier = await history.read(thread)
      const asked = { role: 'user', content: text }
      const result = streamText({
        model,
        instructions,
        messages: [...earlier, asked],
        tools: toolSet,
        stopWhen: stepCountIs(10),
        maxRetries: 0,
      })
      for await (const delta of result.textStream) listener.onText(delta)
      const added = [asked, ...(await result.responseMessages)]
      await DBOS.runStep(() => history.add(thread, added), { name: 'save' })
      return result.text
    },
    { name: 'turn' },
  )

  DBOS.setConfig({
    name: 'bench',
    systemDatabaseUrl: databaseUrl,
    systemDatabasePool: new pg.Pool({ connectionString: databaseUrl, idleTimeoutMillis: 0 }),
    executorID: `replica-${replica}`,
    applicationVersion: '1',
    runMigrations: migrate,
    runAdminServer: false,
    enableOTLP: false,
    logLevel: 'error',
  })
  await DBOS.launch() // also restarts this executor's unfinished workflows

  const say = ({ thread, text, id, onText }) =>
    new Promise((resolve, reject) => {
      Object.assign(listener, { onText, onWait: resolve })
      DBOS.withNextWorkflowID(id, () => turn(thread, text)).then(() => resolve(), reject)
    })

  return {
    say,
    recover: async ({ id, onText }) => void onText(await DBOS.getResult(id)),
    async approve({ ticket, onText }) {
      await DBOS.send(ticket, true, 'approval')
      onText(await DBOS.getResult(ticket))
    },
    pad: history.pad,
  }
}
