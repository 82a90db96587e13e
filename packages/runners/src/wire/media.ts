import type { Item, Part, RunnerContext } from 'pawl'
import { warn } from './attempts.ts'
import { partsOf } from './items.ts'
import { memo } from './memo.ts'

/** An image or a file. */
export type Media = Exclude<Part, { type: 'text' }>

/** What an image or a file holds. */
export type MediaContents = {
  /** In lower case and without parameters. It is `undefined` only for a link that does not say. */
  mediaType: string | undefined
  /** The bytes, if the part has a `data:` URL. */
  base64?: string
  /** The same as text, if they are a text file. */
  text?: string | undefined
}

/** How the base64 of each common format begins. Providers check the bytes against the label, which is often wrong. */
const signatures: [string, RegExp][] = [
  ['image/jpeg', /^\/9j\//],
  ['image/png', /^iVBORw0KGg/],
  ['image/gif', /^R0lGOD[dl]h/],
  ['image/webp', /^UklGR.{6}XRUJQ/],
  ['image/heic', /^.{5}[GWm2]Z0eXBoZW[lX]/],
  ['application/pdf', /^JVBERi/],
]

const textTypes =
  /^text\/|^application\/.*\b(json|ndjson|jsonl|xml|yaml|toml|sql|javascript|typescript|python|php|sh|csv)$/

/** Browsers give no type to many text files. */
const textNames = /\.(txt|md|csv|tsv|log|jsonl?|ya?ml|toml|xml|ini|sql|sh|py|rb|go|rs|java|[jt]sx?|c|cpp|h)$/i

function percentEncodedAsBase64(data: string): string {
  const escaped = data.toWellFormed().replace(/[\u0080-\u{10ffff}]+/gu, encodeURIComponent)
  return btoa(escaped.replace(/%([\da-f]{2})/gi, (_escape, hex) => String.fromCharCode(parseInt(hex, 16))))
}

function base64Text(base64: string): string | undefined {
  try {
    return new TextDecoder().decode(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)))
  } catch {
    return undefined
  }
}

function plainType(label: string | undefined): string | undefined {
  return label?.split(';')[0]!.trim().toLowerCase().replace('image/jpg', 'image/jpeg') || undefined
}

/** Reads an image or a file. Where inline bytes show their own format, that counts for more than the label. */
export function readMedia({ url, mediaType: label, filename = '' }: Media): MediaContents {
  const [prefix, urlType, parameters = ''] = /^data:([^;,]*)([^,]*),/.exec(url) ?? []
  if (!prefix) return { mediaType: plainType(label) }
  const data = url.slice(prefix.length)
  const base64 = parameters.endsWith(';base64') ? data : percentEncodedAsBase64(data)
  const sniffed = signatures.find(([, start]) => start.test(base64))?.[0]
  const mediaType = sniffed ?? plainType(label) ?? plainType(urlType) ?? 'text/plain'
  const isText = textTypes.test(mediaType) || (mediaType === 'application/octet-stream' && textNames.test(filename))
  return { mediaType, base64, text: isText ? base64Text(base64) : undefined }
}

/** Whether a part is an image, whichever type it was given. */
export function isImage({ type, mediaType, url }: Media): boolean {
  return type === 'image' || /^(data:)?image\//.test(mediaType ?? url)
}

/** Whether a media type is one of the four kinds of image that OpenAI and Anthropic take. */
export function isCommonImage(mediaType: string): boolean {
  return /^image\/(jpeg|png|gif|webp)$/.test(mediaType)
}

/** Text that stands in for media which cannot be sent. Refusing such media would block its thread for good. */
export function mediaNote({ url, filename = 'A file' }: Media): string {
  return `[${filename} could not be attached${url.startsWith('data:') ? '' : `. It is at ${url}`}]`
}

/** Warns that an image or a file is not sent. It does not quote a link, which may hold a secret. */
export function warnOfFile(
  context: Pick<RunnerContext, 'emit'>,
  part: Media,
  why: string = "the model's API has no form for it",
): void {
  const name = part.filename ? `The file "${part.filename}"` : isImage(part) ? 'An image' : 'A file'
  warn(context, 'file_left_out', `${name} was not sent, because ${why}.`)
}

/**
 * Gives a function that warns of each image or file in a request that `canSend` turns down, which is asked once for
 * each. What a model made goes back only if it came from `source`.
 */
export function warnOfUnsentMedia(
  canSend: (part: Media, item: Item) => boolean,
  source?: string,
): (context: RunnerContext) => void {
  const unsentIn = memo((item: Item) => {
    const isMade = item.type === 'message' && item.role === 'assistant'
    const media = partsOf(item)!.filter((part) => part.type !== 'text')
    return media.filter((part) => (isMade ? !source || item.provider?.source !== source : !canSend(part, item)))
  })
  return (context) => {
    for (const item of context.items) {
      if (partsOf(item)) for (const part of unsentIn(item)) warnOfFile(context, part)
    }
  }
}

/** A text file as part of a message, for an API that takes no such files. */
export function fileAsText({ filename = 'a file' }: Media, text: string): string {
  return `[The contents of ${filename}]\n${text}`
}

/** A part as one of the three things that OpenAI's APIs take. */
export type OpenAiPart = { text: string } | { image: string } | { file: string; filename: string }

/** Sorts a part for OpenAI's APIs. It gives nothing for one that they have no form for. */
export function openAiPart(
  part: Part,
  takesImage: (mediaType: string) => boolean = isCommonImage,
): OpenAiPart | undefined {
  if (part.type === 'text') return part
  const { mediaType, base64, text } = readMedia(part)
  if (text !== undefined) return { text: fileAsText(part, text) }
  const url = base64 === undefined ? part.url : `data:${mediaType};base64,${base64}`
  if (mediaType ? takesImage(mediaType) : isImage(part)) return { image: url }
  if (!mediaType || mediaType === 'application/pdf') return { file: url, filename: part.filename ?? 'file.pdf' }
  return undefined
}
