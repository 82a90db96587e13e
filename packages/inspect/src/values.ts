import { isContent, type Item, type Part } from 'pawl'
import { formatCount, preview } from './format.ts'
import { html, type Child, type Html } from './html.ts'

/** How many characters of one value a page shows. The download has the rest. */
const maxShown = 20_000
const maxImageUrlLength = 500_000

/** Text as it was written, up to a length that keeps the page quick. */
export function showText(text: string): Html {
  const more = text.length - maxShown
  const note = more > 0 && html`<p class="faint">${formatCount(more)} more characters are in the download.</p>`
  return html`<pre>${text.slice(0, maxShown).toWellFormed()}</pre>
    ${note}`
}

/** A tool's output, or any other JSON. */
export function showValue(value: unknown): Child {
  if (isContent(value)) return value.parts.map(showPart)
  return showText(typeof value === 'string' ? value : (JSON.stringify(value, null, 2) ?? ''))
}

/** A call's arguments. They stay as the model wrote them if they do not parse, or if parsing might round a number. */
export function showArguments(text: string): Child {
  try {
    return showText(/\d{16}/.test(text) ? text : JSON.stringify(JSON.parse(text), null, 2))
  } catch {
    return showText(text)
  }
}

/** What the messages among `items` say, with their files and what they cite. */
export function showMessages(items: readonly Item[]): Child {
  const shown = items.flatMap((item) => {
    if (item.type !== 'message') return []
    const sources = item.sources?.length ? showValue(item.sources) : undefined
    return [typeof item.content === 'string' ? showText(item.content) : item.content.map(showPart), sources]
  })
  return shown.length > 0 && shown
}

/** The first words of the messages among `items`. */
export function previewMessages(items: readonly Item[]): string {
  const texts = items.flatMap((item) => {
    if (item.type !== 'message') return []
    if (typeof item.content === 'string') return item.content
    return item.content.map((part) => (part.type === 'text' ? part.text : `[${part.type}]`))
  })
  return preview(texts.join(' '))
}

/** Only an image that is itself in the thread is shown. Loading any other would tell its host who is looking. */
function showPart(part: Part): Child {
  if (part.type === 'text') return showText(part.text)
  const { type, url, filename, mediaType } = part
  if (/^data:image\/(png|jpeg|gif|webp);base64,/.test(url) && url.length <= maxImageUrlLength) {
    return html`<img src="${url}" alt="${filename ?? 'An image in the thread'}" />`
  }
  const place = url.startsWith('data:') ? `about ${formatCount(Math.ceil((url.length * 0.75) / 1000))} KB` : url
  return showText([`[${type}]`, filename, mediaType, place].filter(Boolean).join(' '))
}
