import { boundary, take } from '../characters.ts'

const contextChars = 120

/** A piece of a result from `offset` on, and a note that says how to get the rest. */
export function page(text: string, id: string, offset: number, maxChars: number): string {
  const start = boundary(text, offset)
  const note = (end: number): string =>
    `\n[Characters ${start} to ${end} of ${text.length}. For more, call read_result with ` +
    `${JSON.stringify({ id, offset: end })}, or add "query" to search.]`
  const piece = take(text, start, roomBeside(note(text.length), maxChars))
  const end = start + piece.length
  return piece + (end < text.length ? note(end) : `\n[Characters ${start} to ${end}: the end.]`)
}

/** The places from `offset` on where a result holds `query`, each with the text around it. */
export function matches(text: string, query: string, offset: number, maxChars: number): string {
  const note = (next: number): string => `[There are more matches. Search again with "offset": ${next}.]`
  const room = roomBeside(note(text.length), maxChars)
  const around = Math.min(contextChars, Math.floor(room / 4))
  const pattern = new RegExp(query.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'), 'giu')
  let found = ''
  let start = 0
  pattern.lastIndex = offset
  for (let match; (match = pattern.exec(text));) {
    start = boundary(text, match.index - around, start)
    const label = `[At offset ${start}] `
    const excerpt = take(text, start, Math.min(query.length + 2 * around, Math.max(1, room - label.length - 1)))
    const line = `${label}${excerpt}\n`
    if (found && found.length + line.length > room) return found + note(match.index)
    found += line
    // Matches that this excerpt shows whole need none of their own.
    pattern.lastIndex = Math.max(pattern.lastIndex, start + excerpt.length - query.length + 1)
  }
  return found ? `${found}[No more matches.]` : `[No match from offset ${offset} on. A query is plain text.]`
}

/** A limit too small for the note still leaves room for some text. */
function roomBeside(note: string, maxChars: number): number {
  return Math.max(maxChars - note.length, Math.ceil(maxChars / 2))
}
