import type { Part, RunnerContext } from 'pawl'
import type { Payload } from '../wire/json.ts'
import { isCommonImage, mediaNote, openAiPart, warnOfUnsentMedia, type Media } from '../wire/media.ts'
import type { Quirks } from './quirks.ts'

/** Writes the parts of messages for one model. */
export interface PartWriter {
  write(part: Part): Payload
  /** Warns of each file in a request that is written as a note. */
  warn(context: RunnerContext): void
}

/** An image or a file as the server takes it, if it does. */
function mediaPart(part: Media, { images, takesHeic, pdfs }: Quirks): Payload | undefined {
  const sorted = openAiPart(part, (type) => isCommonImage(type) || (takesHeic && /^image\/hei[cf]$/.test(type)))
  const isInline = part.url.startsWith('data:')
  if (!sorted || 'text' in sorted) return sorted && { type: 'text', text: sorted.text }
  if ('file' in sorted)
    return pdfs && isInline ? { type: 'file', file: { filename: sorted.filename, file_data: sorted.file } } : undefined
  const isTaken = images === 'any' || (images === 'inline' && isInline)
  return isTaken ? { type: 'image_url', image_url: { url: sorted.image } } : undefined
}

/** Makes the writer for a model with these quirks. */
export function partWriter(quirks: Quirks): PartWriter {
  return {
    write: (part) =>
      part.type === 'text'
        ? { type: 'text', text: part.text }
        : (mediaPart(part, quirks) ?? { type: 'text', text: mediaNote(part) }),
    warn: warnOfUnsentMedia((part) => !!mediaPart(part, quirks)),
  }
}
