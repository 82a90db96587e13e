import { RunnerError, type Item, type Runner } from 'pawl'

interface Reply {
  text?: string
  calls?: { id: string; tool: string; input: unknown }[]
}

/** A runner for a made-up backend that takes the conversation as JSON and replies with text, calls or both. */
export function myBackend(url: string): Runner {
  return async ({ instructions, items, tools, params, signal }) => {
    const body = JSON.stringify({ ...params, instructions, items, tools: tools.map((tool) => tool.function) })
    const response = await fetch(url, { method: 'POST', body, signal })
    const { ok, status } = response
    if (!ok) throw new RunnerError(await response.text(), { status, retryable: status >= 500 })
    const { text, calls = [] }: Reply = await response.json()
    const said: Item[] = text ? [{ type: 'message', role: 'assistant', content: text }] : []
    for (const { id, tool, input } of calls) {
      said.push({ type: 'tool_call', id, name: tool, arguments: JSON.stringify(input) })
    }
    return { items: said }
  }
}
