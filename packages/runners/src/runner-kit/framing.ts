import { checkEventLength, type Framer } from '../transport/read-body.ts'
import type { StreamRequest } from '../transport/send.ts'
import { malformed } from '../wire/failures.ts'
import { isPayload, parseJson } from '../wire/json.ts'

const ndjsonFramer: Framer = (onEvent) => {
  let unfinished = ''
  let hasBegun = false
  return {
    feed(text) {
      const lines = text.split('\n')
      lines[0] = unfinished + lines[0]
      unfinished = lines.pop()!
      checkEventLength(unfinished.length)
      for (const line of lines) {
        // Until a line is an object, the body may be a page, or one JSON value over many lines.
        hasBegun ||= line.startsWith('{') && isPayload(parseJson(line))
        if (hasBegun) onEvent({ data: line.trim() })
        else if (/^(data|event):/.test(line))
          throw malformed('it is Server-Sent Events, not lines of JSON. Check the base URL.')
      }
    },
  }
}

/** The framer for the `framing` option, unless that is the transport's default. */
export function framerFor(framing: StreamRequest['framing']): Framer | undefined {
  return framing === 'ndjson' ? ndjsonFramer : undefined
}
