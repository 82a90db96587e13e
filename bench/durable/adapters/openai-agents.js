import { Agent, OpenAIProvider, Runner, RunState, setTracingDisabled, tool } from '@openai/agents'
import { instructions } from '../scenario.js'
import { openHistory } from './history.js'

export async function open({ databaseUrl, baseURL, tools, migrate }) {
  setTracingDisabled(true)
  const history = await openHistory(databaseUrl, migrate)
  const runner = new Runner({
    tracingDisabled: true,
    modelProvider: new OpenAIProvider({ baseURL, apiKey: 'none', useResponses: false }),
  })
  const agent = new Agent({
    name: 'Support',
    instructions,
    model: 'scripted',
    tools: tools.map(({ name, description, schema, needsApproval, execute }) =>
      tool({
        name,
        description,
        parameters: schema,
        needsApproval,
        execute: (input, _, { toolCall }) => execute(input, toolCall.callId),
      }),
    ),
  })
  const unused = () => Promise.reject(new Error('Not needed by this benchmark'))
  const sessionOf = (thread) => ({
    getSessionId: async () => thread,
    getItems: () => history.read(thread),
    addItems: (items) => history.add(thread, items),
    popItem: unused,
    clearSession: unused,
  })

  async function drive(input, { thread, onText }) {
    const result = await runner.run(agent, input, { stream: true, session: sessionOf(thread) })
    for await (const delta of result.toTextStream()) onText(delta)
    await result.completed
    if (!result.interruptions.length) return
    await history.add(`paused:${thread}`, [result.state.toString()])
    return `paused:${thread}`
  }

  async function approve(message) {
    const state = await RunState.fromString(agent, (await history.read(message.ticket)).at(-1))
    for (const request of state.getInterruptions()) state.approve(request)
    return drive(state, message)
  }

  const say = (message) => drive(message.text, message)
  // A session has nothing to recover from, so its client sends the message again.
  return { say, recover: say, approve, pad: history.pad }
}
