// A checkpoint must recognise the ids that lie before it, and cannot afford to list them. So it keeps a short mark of
// each, made from its hash. Another id may happen to have the same mark, but an id that was added is never missed.

/** The characters of a mark: those from `#` to `~` that JSON does not escape. */
const firstCharacter = 35
const backslash = 92
const characterCount = 91

/** `marks`, which are all of one `length` and run together, with those of `ids` added. */
export function addMarks(marks: string, ids: Iterable<string>, length: number): string {
  const fresh = new Set([...ids].filter((id) => !hasMark(marks, id, length)).map((id) => markOf(id, length)))
  return marks + [...fresh].join('')
}

/** Whether the mark of `id` is among `marks`. */
export function hasMark(marks: string, id: string, length: number): boolean {
  const mark = markOf(id, length)
  let at = marks.indexOf(mark)
  // A match that straddles two marks is none.
  while (at > 0 && at % length !== 0) at = marks.indexOf(mark, at + 1)
  return at >= 0
}

/** FNV-1a, with a last round that spreads the final characters over all the bits. */
export function hash(text: string): number {
  let value = 0x811c9dc5
  for (let at = 0; at < text.length; at++) value = Math.imul(value ^ text.charCodeAt(at), 0x01000193)
  return Math.imul(value ^ (value >>> 15), 0x85ebca6b) >>> 0
}

function markOf(id: string, length: number): string {
  const bits = hash(id)
  const codes = Array.from(
    { length },
    (_, at) => firstCharacter + (Math.floor(bits / characterCount ** at) % characterCount),
  )
  return String.fromCharCode(...codes.map((code) => (code < backslash ? code : code + 1)))
}
