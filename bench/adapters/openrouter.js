import { OpenRouter, stepCountIs, tool } from '@openrouter/agent'
import { HTTPClient } from '@openrouter/sdk/lib/http'
import * as z from 'zod'

export const api = 'responses'

export function createAgent({ fetch, baseURL, tools: specs, maxSteps }) {
  const client = new OpenRouter({ apiKey: 'fake', serverURL: baseURL, httpClient: new HTTPClient({ fetcher: fetch }) })
  const tools = specs.map((spec) => tool({ ...spec, inputSchema: z.object({ query: z.string(), limit: z.number() }) }))
  return async (input, onText) => {
    const result = client.callModel({
      model: 'fake',
      instructions: 'Be brief.',
      input,
      tools,
      stopWhen: stepCountIs(maxSteps),
    })
    for await (const delta of result.getTextStream()) onText(delta)
  }
}
