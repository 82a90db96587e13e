// Imports the one API it needs rather than the provider catalogue. An Agent holds one conversation, so each turn gets its own.
import { Agent } from '@earendil-works/pi-agent-core'
import { streamSimple } from '@earendil-works/pi-ai/api/openai-completions'
import { num, obj, str } from '@earendil-works/pi-schema'

export function createAgent({ fetch, baseURL, tools: specs }) {
  const model = {
    id: 'fake',
    name: 'fake',
    api: 'openai-completions',
    provider: 'fake',
    baseUrl: baseURL,
    reasoning: false,
    input: ['text'],
    cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
    contextWindow: 1e7,
    maxTokens: 1e6,
  }
  const tools = specs.map(({ name, description, execute }) => ({
    name,
    description,
    label: name,
    parameters: obj({ query: str(), limit: num() }),
    execute: async (_id, args) => ({ content: [{ type: 'text', text: await execute(args) }], details: {} }),
  }))
  const streamFn = (model, context, options) => streamSimple(model, context, { ...options, fetch, apiKey: 'fake' })

  return async (prompt, onText) => {
    const agent = new Agent({ initialState: { systemPrompt: 'Be brief.', model, tools }, streamFn })
    agent.subscribe(({ type, assistantMessageEvent: event }) => {
      if (type === 'message_update' && event.type === 'text_delta') onText(event.delta)
    })
    await agent.prompt(prompt)
    if (agent.state.errorMessage) throw new Error(agent.state.errorMessage)
  }
}
