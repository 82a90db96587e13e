import { createOpenAI } from '@ai-sdk/openai'
import { stepCountIs, tool, ToolLoopAgent } from 'ai'
import * as z from 'zod'

export function createAgent({ fetch, baseURL, tools, maxSteps }) {
  const agent = new ToolLoopAgent({
    model: createOpenAI({ fetch, baseURL, apiKey: 'fake' }).chat('fake'),
    instructions: 'Be brief.',
    stopWhen: stepCountIs(maxSteps),
    telemetry: { isEnabled: false },
    tools: Object.fromEntries(
      tools.map(({ name, description, execute }) => [
        name,
        tool({ description, execute, inputSchema: z.object({ query: z.string(), limit: z.number() }) }),
      ]),
    ),
  })
  return async (prompt, onText) => {
    const result = await agent.stream({ prompt })
    for await (const delta of result.textStream) onText(delta)
  }
}
