import { RunnerError, type Item } from 'pawl'
import type { ResponseBuilder } from 'pawl/runner-kit'
import type { ReceivedPart } from './chunk.ts'
import type { Kept } from './contents.ts'
import type { HostedCalls } from './hosted.ts'

/** Gives a function that adds a part to `response`, and keeps its signature with the item that it belongs to. */
export function partWriter(
  response: ResponseBuilder,
  ownName: (name: string) => string,
  hosted: HostedCalls,
): (part: ReceivedPart) => void {
  /** The signatures of the message and the thought that are still open. A call or a hosted part closes both. */
  let open: { text?: Kept; reasoning?: Kept } = {}
  let signatures: Kept = {}

  /** Gives the signatures so far of the item that the part went to. */
  function write(part: ReceivedPart): Kept {
    const { text, thought, functionCall } = part
    if (text && !functionCall) {
      const kind = thought ? 'reasoning' : 'text'
      response[kind](text)
      return (open[kind] ??= {})
    }
    if (functionCall?.willContinue) throw streamedArguments()
    if (functionCall) {
      response.call(functionCall.id, ownName(functionCall.name ?? ''), functionCall.args)
      response.keep({ id: functionCall.id || undefined })
    } else response.opaque({ part }, hosted.ofPart(part))
    open = {}
    return {}
  }

  return ({ thoughtSignature, ...part }) => {
    const isEmpty = isEmptyPart(part)
    if (!isEmpty) signatures = write(part)
    if (!thoughtSignature) return
    const { signature, laterSignatures = [] } = signatures
    if (isEmpty || signature) signatures.laterSignatures = [...laterSignatures, thoughtSignature]
    else signatures.signature = thoughtSignature
    response.keep(signatures)
  }
}

/** Whether a part says nothing, though it may carry a signature. */
export function isEmptyPart({ thought, thoughtSignature, ...content }: ReceivedPart): boolean {
  return !Object.values(content).some(Boolean)
}

function streamedArguments(): RunnerError {
  const message = 'gemini() cannot read a call in pieces. Remove "streamFunctionCallArguments" from its "body".'
  return new RunnerError(message, { kind: 'protocol' })
}

/** Turns an image or a sound that the model made into a message, where the app can find it. */
export function revealMedia(item: Item): Item {
  if (item.type !== 'opaque' || !item.provider) return item
  const { part, ...data } = item.provider.data as Kept
  if (!part?.inlineData || part.thought) return item
  const { mimeType, data: base64 } = part.inlineData
  const type = mimeType.startsWith('image/') ? 'image' : 'file'
  const content = [{ type, url: `data:${mimeType};base64,${base64}`, mediaType: mimeType } as const]
  return { type: 'message', role: 'assistant', content, provider: { source: item.provider.source, data } }
}
