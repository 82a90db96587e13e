import type { Item, Part } from 'pawl'
import { fileAsText, isImage, mediaNote, readMedia, type Media } from '../wire/media.ts'
import { partsOf } from '../wire/items.ts'
import type { Payload } from '../wire/json.ts'
import type { AiSdkModel } from './model.ts'

/** What decides the form of a prompt for one model. */
export interface Target {
  version: AiSdkModel['specificationVersion']
  source: string
  /** By media type, the URLs that the provider fetches itself. */
  supportedUrls: Record<string, RegExp[]>
  callId: RegExp
  /** The media types that the provider's package has no form for. */
  unsupportedTypes: ReadonlySet<string>
}

function isFetchedByProvider(url: string, mediaType: string, { supportedUrls }: Target): boolean {
  const fits = ([types, patterns]: [string, RegExp[]]): boolean =>
    mediaType.startsWith(types.replace(/\*.*/, '')) && patterns.some((pattern) => pattern.test(url.toLowerCase()))
  return URL.canParse(url) && Object.entries(supportedUrls).some(fits)
}

/** A part of a user message, or of a tool's output, which each version of the specification spells differently. */
export function promptPart(part: Part, target: Target, inResult: boolean): Payload {
  if (part.type === 'text') return { type: 'text', text: part.text }
  return mediaPart(part, target, inResult) ?? { type: 'text', text: mediaNote(part) }
}

/** An image or a file as the model takes it, if it does. */
export function mediaPart(part: Media, target: Target, inResult: boolean): Payload | undefined {
  const { url, filename } = part
  const { base64, text, mediaType = isImage(part) ? 'image/*' : 'application/pdf' } = readMedia(part)
  if (text !== undefined) return { type: 'text', text: fileAsText(part, text) }
  if (target.unsupportedTypes.has(mediaType)) return undefined
  const inline = base64 !== undefined
  if (!inline && !isFetchedByProvider(url, mediaType, target)) return undefined
  if (target.version === 'v4') {
    const data = inline ? { type: 'data', data: base64 } : { type: 'url', url: new URL(url) }
    return { type: 'file', mediaType, filename, data }
  }
  if (!inResult) return { type: 'file', mediaType, filename, data: base64 ?? new URL(url) }
  if (target.version === 'v2') return inline ? { type: 'media', mediaType, data: base64 } : undefined
  const kind = isImage(part) ? 'image' : 'file'
  return inline ? { type: `${kind}-data`, mediaType, filename, data: base64 } : { type: `${kind}-url`, url }
}

/** The media type among `items` that a package has said it cannot write, which it does before it sends anything. */
export function unsupportedType(error: unknown, items: readonly Item[]): string | undefined {
  const { name, functionality } = Object(Object(error).cause)
  if (name !== 'AI_UnsupportedFunctionalityError') return undefined
  const media = items.flatMap((item) => partsOf(item) ?? []).filter((part) => part.type !== 'text')
  return media.map((part) => readMedia(part).mediaType).find((type) => type && `${functionality}`.includes(type))
}
