let segmenter: Intl.Segmenter | undefined

/**
 * The last place up to `at` where a cut splits no character, as a reader sees one: a flag or an accented letter stays
 * whole. `from` is such a place, and nothing before it is read.
 */
export function boundary(text: string, at: number, from: number = 0): number {
  if (at <= from || at >= text.length) return Math.min(Math.max(at, from), text.length)
  const characters = (segmenter ??= new Intl.Segmenter()).segment(text.slice(from, at + 2))
  return from + characters.containing(at - from)!.index
}

/** Up to `length` UTF-16 units from `start`, in whole characters. It is empty only at the end of the text. */
export function take(text: string, start: number, length: number): string {
  const end = boundary(text, start + length, start)
  if (end > start) return text.slice(start, end)
  // One character is longer than the whole piece, so the best left is to keep its code points whole.
  return text.slice(start, start + length + 1).replace(/[\ud800-\udbff]$/, '')
}
