import { RunnerError, type FinishReason, type RunnerResult, type Usage } from 'pawl'
import type { OfferedTool, ResponseBuilder, ResponseReader } from 'pawl/runner-kit'
import { parseChunk, type Candidate, type Chunk, type Page } from './chunk.ts'
import { hostedCalls } from './hosted.ts'
import { isBeforeGemini3 } from './models.ts'
import { isEmptyPart, partWriter, revealMedia } from './write-parts.ts'

const filteredReasons = /^(IMAGE_)?(SAFETY|RECITATION|PROHIBITED_CONTENT|BLOCKLIST|SPII|LANGUAGE)$/

/** Reads Gemini's stream into `response`. `ownName` gives the agent's name for a tool that Gemini calls. */
export function geminiReader(
  response: ResponseBuilder,
  ownName: (name: string) => string,
  offered: OfferedTool[],
): ResponseReader<RunnerResult> {
  const hosted = hostedCalls(offered)
  const writePart = partWriter(response, ownName, hosted)
  const details: Omit<RunnerResult, 'items'> = {}

  function readCandidate(candidate: Candidate): void {
    const finishReason = finishReasonOf(candidate)
    const parts = candidate.content?.parts ?? []
    // With hosted tools, `STOP` also comes in mid-stream. It counts only if no more of the answer follows.
    if (details.finishReason === 'stop' && !parts.every(isEmptyPart)) details.finishReason = undefined
    if (finishReason && (details.finishReason ?? 'stop') === 'stop') details.finishReason = finishReason
    parts.forEach(writePart)
    hosted.noteGrounding(candidate.groundingMetadata)
    for (const page of citedPages(candidate)) {
      const url = page?.uri ?? page?.sourceUri
      const isFile = !url && (page?.documentName ?? page?.fileSearchStore ?? page?.text)
      response.cite(url, page?.title, isFile ? { fileId: page?.documentName, filename: page?.title } : {})
    }
  }

  function event(payload: unknown): void {
    const { candidates, promptFeedback, usageMetadata, modelVersion } = parseChunk(payload)
    // Counts are running totals. Vertex AI also sends usage with no counts in it.
    if (usageMetadata?.promptTokenCount) details.usage = usageOf(usageMetadata)
    if (modelVersion) details.model = modelVersion
    const candidate = candidates.find(({ index }) => index === 0)
    if (candidate) readCandidate(candidate)
    if (promptFeedback?.blockReason) details.finishReason = 'filtered'
  }

  function end(): RunnerResult | undefined {
    if (!details.finishReason) return undefined
    const queries = hosted.finish(response)
    // Gemini 3 bills each query of a search, and older models the search.
    if (queries && !isBeforeGemini3(details.model ?? '')) details.usage = { ...details.usage, hostedCalls: queries }
    response.finish(details)
    const result = response.result()
    return result && { ...result, items: result.items.map(revealMedia) }
  }

  return { event, json: event, spent: () => details, end }
}

/** Only a known reason is an end. Any other, such as `MALFORMED_FUNCTION_CALL`, fails the call, so that no tool runs. */
function finishReasonOf({ finishReason: reason, finishMessage }: Candidate): FinishReason | undefined {
  if (!reason || reason === 'FINISH_REASON_UNSPECIFIED') return undefined
  if (reason === 'STOP') return 'stop'
  if (reason === 'MAX_TOKENS' || reason === 'CONTINUATION') return 'length'
  if (filteredReasons.test(reason)) return 'filtered'
  const message = `The model ended its answer with ${reason}${finishMessage ? `: ${finishMessage}` : '.'}`
  throw new RunnerError(message, { kind: /MALFORMED|TOOL_CALL/.test(reason) ? 'protocol' : 'server', retryable: true })
}

function citedPages({ groundingMetadata, citationMetadata }: Candidate): (Page | null | undefined)[] {
  const grounding = groundingMetadata?.groundingChunks ?? []
  return [...grounding.flatMap((chunk) => Object.values(chunk)), ...Object.values(citationMetadata).flat()]
}

function usageOf(counts: NonNullable<Chunk['usageMetadata']>): Partial<Usage> {
  return {
    inputTokens: counts.promptTokenCount + counts.toolUsePromptTokenCount,
    outputTokens: counts.candidatesTokenCount + counts.thoughtsTokenCount,
    cachedInputTokens: counts.cachedContentTokenCount,
    reasoningTokens: counts.thoughtsTokenCount,
  }
}
