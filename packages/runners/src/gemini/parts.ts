import type { Part } from 'pawl'
import { mediaNote, readMedia } from 'pawl/runner-kit'

/** One piece of a turn, as Gemini takes it. Hosted tools have further kinds, which are sent back as they came. */
export interface GeminiPart {
  text?: string
  thought?: true
  thoughtSignature?: string | undefined
  inlineData?: { mimeType: string; data: string }
  fileData?: { mimeType: string | undefined; fileUri: string }
  functionCall?: { id: string | undefined; name: string; args: unknown }
  functionResponse?: { id: string | undefined; name: string; response: object; parts: GeminiPart[] | undefined }
}

/** The kinds of file that Gemini reads, other than text. */
const readableTypes = /^(image\/(?!svg)|audio\/|video\/|application\/pdf$)/
const linkedTextTypes = /^(text\/|application\/json$)/

const typesByExtension: [RegExp, string][] = [
  [/\.png$/i, 'image/png'],
  [/\.jpe?g$/i, 'image/jpeg'],
  [/\.webp$/i, 'image/webp'],
  [/\.pdf$/i, 'application/pdf'],
  [/\.mp3$/i, 'audio/mpeg'],
  [/\.mp4$/i, 'video/mp4'],
]

/** Converts a message's content. Empty text is left out, because Gemini refuses it. */
export function toParts(content: string | readonly Part[]): GeminiPart[] {
  const parts = typeof content === 'string' ? [{ text: content }] : content.map(toPart)
  return parts.filter(({ text }) => text !== '')
}

function toPart(part: Part): GeminiPart {
  return part.type === 'text' ? { text: part.text } : (mediaPart(part) ?? { text: mediaNote(part) })
}

/** An image or a file as Gemini takes it, if it does. */
export function mediaPart(part: Exclude<Part, { type: 'text' }>): GeminiPart | undefined {
  const { mediaType = typeOfLink(part.url), base64, text } = readMedia(part)
  if (text !== undefined) return { text: part.filename ? `${part.filename}:\n${text}` : text }
  if (base64 && mediaType && readableTypes.test(mediaType)) return { inlineData: { mimeType: mediaType, data: base64 } }
  // Gemini knows the type of an uploaded file or a YouTube video by itself.
  if (base64 === undefined && (!mediaType || readableTypes.test(mediaType) || linkedTextTypes.test(mediaType))) {
    return { fileData: { mimeType: mediaType, fileUri: part.url } }
  }
  return undefined
}

function typeOfLink(url: string): string | undefined {
  const [path = ''] = url.split(/[?#]/, 1)
  return typesByExtension.find(([extension]) => extension.test(path))?.[1]
}
