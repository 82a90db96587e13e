import type { HostedCall, ToolOutcome } from 'pawl'
import type { OfferedTool, ResponseBuilder } from 'pawl/runner-kit'
import type { Candidate, ReceivedPart } from './chunk.ts'

/** Follows the calls that Gemini runs itself in one response. */
export interface HostedCalls {
  /** What a part says of one. */
  ofPart(part: ReceivedPart): HostedCall | undefined
  noteGrounding(metadata: Candidate['groundingMetadata']): void
  /** Adds the searches, which Gemini describes only in the answer's metadata. Gives the count of its queries. */
  finish(response: ResponseBuilder): Record<string, number> | undefined
}

/** Starts following them. A tool from the `body` option is named by its field, such as `googleSearch`. */
export function hostedCalls(offered: OfferedTool[]): HostedCalls {
  const plain = (name: string): string => name.replaceAll('_', '').toLowerCase()
  const queries = new Set<string>()
  const calls = new Map<unknown, HostedCall>()
  let searchSuggestions: string | undefined
  let search: { id: string; output: object } | undefined
  const retrievals = new Set<string>()

  function nameOf(kind: string): string {
    for (const { name, definition } of offered) {
      const field = Object.keys(definition).find(
        (key) => plain(kind).startsWith(plain(key)) || plain(key).startsWith(plain(kind)),
      )
      if (field) return name ?? field
    }
    return kind
  }

  // Gemini's ids are missing, or unique only within a response.
  function begin(key: unknown, kind: string, input: unknown): HostedCall {
    const call = { id: crypto.randomUUID(), name: nameOf(kind) }
    calls.set(key, call)
    return { ...call, arguments: JSON.stringify(input ?? {}) }
  }

  function end(key: unknown, outcome: ToolOutcome): HostedCall | undefined {
    const call = calls.get(key)
    return call && { ...call, outcome }
  }

  return {
    ofPart(part) {
      const { executableCode: code, codeExecutionResult: ran, toolCall, toolResponse } = part as Record<string, any>
      if (code) return begin('code', 'codeExecution', { language: code.language, code: code.code })
      if (ran?.outcome === 'OUTCOME_OK') return end('code', { ok: true, output: ran.output ?? '' })
      if (ran) return end('code', { ok: false, code: 'failed', error: `${ran.output ?? ran.outcome}` })
      if (toolCall)
        return begin(toolCall.id, `${toolCall.toolType}`.replace(/^GOOGLE_SEARCH.*/, 'googleSearch'), toolCall.args)
      const call = toolResponse && end(toolResponse.id, { ok: true, output: toolResponse.response ?? null })
      if (search || !`${toolResponse?.toolType}`.startsWith('GOOGLE_SEARCH') || !call) return call
      // Its outcome waits for the Search Suggestions.
      search = { id: call.id, output: toolResponse.response }
      return undefined
    },
    noteGrounding(metadata) {
      for (const query of metadata?.webSearchQueries ?? []) if (query) queries.add(query)
      searchSuggestions = metadata?.searchEntryPoint?.renderedContent ?? searchSuggestions
      for (const { retrievedContext, maps } of metadata?.groundingChunks ?? []) {
        if (retrievedContext ?? maps) retrievals.add(nameOf(maps ? 'googleMaps' : 'fileSearch'))
      }
    },
    finish(response) {
      for (const { name } of calls.values()) retrievals.delete(name)
      for (const name of offered[0] ? retrievals : [])
        response.opaque({}, { id: crypto.randomUUID(), name, arguments: '{}', outcome: { ok: true, output: null } })
      if (!search && !searchSuggestions && queries.size === 0) return undefined
      const name = nameOf('googleSearch')
      const call = search ? { id: search.id, name } : begin('search', 'googleSearch', { queries: [...queries] })
      response.opaque(
        {},
        {
          ...call,
          outcome: { ok: true, output: { ...search?.output, ...(searchSuggestions && { searchSuggestions }) } },
        },
      )
      return { [name]: queries.size || 1 }
    },
  }
}
