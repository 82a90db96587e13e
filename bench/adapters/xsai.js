// This version turns the schema into JSON Schema but does not validate arguments with it.
import { streamText } from '@xsai/stream-text'
import { tool } from '@xsai/tool'
import * as z from 'zod'

export async function createAgent({ fetch, baseURL, tools: specs, maxSteps }) {
  const tools = await Promise.all(
    specs.map((spec) => tool({ ...spec, parameters: z.object({ query: z.string(), limit: z.number() }) })),
  )
  return async (prompt, onText) => {
    const result = streamText({
      fetch,
      baseURL,
      apiKey: 'fake',
      model: 'fake',
      tools,
      messages: [
        { role: 'system', content: 'Be brief.' },
        { role: 'user', content: prompt },
      ],
      stopWhen: ({ steps }) => steps.length >= maxSteps,
    })
    for await (const delta of result.textStream) onText(delta)
  }
}
