// The least that works: no validation, retries, errors, events or aborts.
const parameters = {
  type: 'object',
  properties: { query: { type: 'string' }, limit: { type: 'number' } },
  required: ['query', 'limit'],
  additionalProperties: false,
}

export function createAgent({ fetch = globalThis.fetch, baseURL, tools, maxSteps }) {
  const byName = new Map(tools.map((tool) => [tool.name, tool]))
  const specs = tools.map(({ name, description }) => ({
    type: 'function',
    function: { name, description, parameters },
  }))

  return async (prompt, onText) => {
    const messages = [
      { role: 'system', content: 'Be brief.' },
      { role: 'user', content: prompt },
    ]
    for (let step = 0; step < maxSteps; step++) {
      const response = await fetch(`${baseURL}/chat/completions`, {
        method: 'POST',
        headers: { authorization: 'Bearer fake', 'content-type': 'application/json' },
        body: JSON.stringify({ model: 'fake', stream: true, messages, tools: specs }),
      })
      const reader = response.body.getReader()
      const decoder = new TextDecoder()
      const calls = []
      let content = ''
      let rest = ''
      for (let chunk; !(chunk = await reader.read()).done;) {
        const events = (rest + decoder.decode(chunk.value, { stream: true })).split('\n\n')
        rest = events.pop()
        for (const event of events) {
          if (event === 'data: [DONE]') continue
          const delta = JSON.parse(event.slice(6)).choices[0]?.delta
          if (delta?.content) {
            content += delta.content
            onText(delta.content)
          }
          for (const { index, ...call } of delta?.tool_calls ?? []) {
            if (calls[index]) calls[index].function.arguments += call.function.arguments
            else calls[index] = call
          }
        }
      }
      if (calls.length === 0) return
      const results = calls.map(async ({ id, function: call }) => ({
        role: 'tool',
        tool_call_id: id,
        content: await byName.get(call.name).execute(JSON.parse(call.arguments)),
      }))
      messages.push({ role: 'assistant', content, tool_calls: calls }, ...(await Promise.all(results)))
    }
  }
}
