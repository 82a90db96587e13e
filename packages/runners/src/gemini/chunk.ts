import { RunnerError } from 'pawl'
import * as v from 'valibot'

/** The fields of a streamed chunk that the runner reads. A function, so that importing the runner does no work. */
function chunkSchema() {
  const text = v.nullish(v.string())
  const count = v.nullish(v.pipe(v.number(), v.safeInteger(), v.minValue(0)), 0)
  const page = v.object({ uri: text, sourceUri: text, title: text, documentName: text, fileSearchStore: text, text })
  const pages = v.nullish(v.array(page), [])
  const part = v.looseObject({
    text,
    thought: v.nullish(v.boolean()),
    thoughtSignature: text,
    functionCall: v.nullish(
      v.object({ id: text, name: text, args: v.optional(v.unknown()), willContinue: v.nullish(v.boolean()) }),
    ),
    inlineData: v.nullish(v.object({ mimeType: v.string(), data: v.string() })),
  })
  const optionalPage = v.nullish(page)
  const grounding = v.object({
    web: optionalPage,
    maps: optionalPage,
    image: optionalPage,
    retrievedContext: optionalPage,
  })
  const candidate = v.object({
    index: count,
    content: v.nullish(v.object({ parts: v.nullish(v.array(part)) })),
    finishReason: text,
    finishMessage: text,
    groundingMetadata: v.nullish(
      v.object({
        groundingChunks: v.nullish(v.array(grounding)),
        webSearchQueries: v.nullish(v.array(v.string())),
        searchEntryPoint: v.nullish(v.object({ renderedContent: text })),
      }),
    ),
    // The Gemini API and Vertex AI name this list differently.
    citationMetadata: v.nullish(v.object({ citationSources: pages, citations: pages }), {}),
  })
  const usage = v.object({
    promptTokenCount: count,
    toolUsePromptTokenCount: count,
    cachedContentTokenCount: count,
    candidatesTokenCount: count,
    thoughtsTokenCount: count,
  })
  return v.object({
    candidates: v.nullish(v.array(candidate), []),
    promptFeedback: v.nullish(v.object({ blockReason: text })),
    usageMetadata: v.nullish(usage),
    modelVersion: text,
  })
}

/** One event of Gemini's stream. */
export type Chunk = v.InferOutput<ReturnType<typeof chunkSchema>>

/** One of the answers in a chunk. */
export type Candidate = Chunk['candidates'][number]

/** One piece of a candidate's content. */
export type ReceivedPart = NonNullable<NonNullable<Candidate['content']>['parts']>[number]

/** Something that an answer cites. */
export type Page = Candidate['citationMetadata']['citations'][number]

let schema: ReturnType<typeof chunkSchema> | undefined

/** Checks an event's JSON. */
export function parseChunk(payload: unknown): Chunk {
  const parsed = v.safeParse((schema ??= chunkSchema()), payload, { abortEarly: true })
  if (parsed.success) return parsed.output
  const field = v.getDotPath(parsed.issues[0])
  throw new RunnerError(`The response cannot be read: "${field}" is not as Gemini's API gives it.`, {
    kind: 'protocol',
  })
}
