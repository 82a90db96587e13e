import type { MessageItem, RunnerContext, ToolResultItem } from 'pawl'
import { resultParts, resultText } from '../wire/items.ts'
import { fileAsText, mediaNote, readMedia, warnOfFile } from '../wire/media.ts'

/**
 * A message or a tool's result, for an API that takes one text and a list of inline media. `media` has the base64 of
 * each part whose type is among `mediaTypes`. A text file joins the text, and so does a note for any other part,
 * of which `emit` is given a warning.
 */
export function splitMedia(
  item: MessageItem | ToolResultItem,
  mediaTypes: readonly string[],
  emit: RunnerContext['emit'] = () => {},
): { text: string; media: string[] } {
  const content = item.type === 'message' ? item.content : (resultParts(item) ?? resultText(item))
  if (typeof content === 'string') return { text: content, media: [] }
  const texts: string[] = []
  const media: string[] = []
  for (const part of content) {
    if (part.type === 'text') {
      texts.push(part.text)
      continue
    }
    const { mediaType = '', base64, text } = readMedia(part)
    if (base64 && mediaTypes.includes(mediaType)) media.push(base64)
    else if (text !== undefined) texts.push(fileAsText(part, text))
    else {
      texts.push(mediaNote(part))
      warnOfFile({ emit }, part)
    }
  }
  return { text: texts.join('\n'), media }
}
