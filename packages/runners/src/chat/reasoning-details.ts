import { asText, type Payload } from '../wire/json.ts'

/** Adds a piece of OpenRouter's `reasoning_details`. Text comes in many, and its signature in a late one. */
export function addDetail(details: Payload[], piece: Payload): void {
  const field = piece.type === 'reasoning.text' ? 'text' : piece.type === 'reasoning.summary' ? 'summary' : undefined
  const last = details.at(-1)
  // A signature ends its block, so that further text starts another.
  if (field && last && last.type === piece.type && !(last.signature && piece[field])) {
    last[field] = asText(last[field]) + asText(piece[field])
    for (const key of ['signature', 'format', 'id']) if (piece[key]) last[key] ||= piece[key]
  } else details.push(piece)
}

/** The details that OpenRouter takes back: it refuses repeated ids, and Anthropic's text without its signature. */
export function replayableDetails(details: Payload[]): Payload[] {
  const seen = new Set<string>()
  return details.filter(({ type, id, format, signature }) => {
    const key = `${type} ${id}`
    const isUnsigned = type === 'reasoning.text' && asText(format).startsWith('anthropic') && !signature
    return !isUnsigned && !(id && seen.has(key)) && seen.add(key)
  })
}
