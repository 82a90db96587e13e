import { createAgent as createPawlAgent, stream, tool } from 'pawl'
import { chat } from 'pawl/chat'
import * as v from 'valibot'

export function createAgent({ fetch, baseURL, tools, maxSteps }) {
  const agent = createPawlAgent({
    runner: chat({ fetch, baseURL, apiKey: 'fake', model: 'fake' }),
    instructions: 'Be brief.',
    maxToolIterations: maxSteps,
    tools: tools.map((spec) => tool({ ...spec, parameters: v.object({ query: v.string(), limit: v.number() }) })),
  })
  return async (prompt, onText) => {
    for await (const event of stream(agent, prompt)) {
      if (event.type === 'text.delta') onText(event.delta)
    }
  }
}
