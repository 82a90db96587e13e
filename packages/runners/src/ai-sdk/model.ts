import type { Payload } from '../wire/json.ts'

/** What `aiSdk()` uses of an AI SDK language model. It is spelled out so that the types need no AI SDK package. */
export interface AiSdkModel {
  readonly specificationVersion: 'v2' | 'v3' | 'v4'
  readonly provider: string
  readonly modelId: string
  readonly supportedUrls?: PromiseLike<Record<string, RegExp[]>> | Record<string, RegExp[]>
  doStream(options: never): PromiseLike<{ stream: ReadableStream<unknown> }>
}

/** What `doStream` gives, in every version of the specification. */
export interface StreamResult {
  stream: ReadableStream<Payload>
  response?: { headers?: Record<string, string> }
}
