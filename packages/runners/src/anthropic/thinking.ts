// Newer models tie each thinking block to the system prompt, tools and messages before it, and answer 400 if any of
// them has changed. Blocks may be left out from the front, but not from the middle. So each block is stamped with a
// digest of what was sent before it, and with how many thinking blocks that held.
import type { Item } from 'pawl'
import { digest } from '../wire/digest.ts'
import { keep, ownData } from '../wire/items.ts'
import { digestOf, pieceOf, type Piece } from './messages.ts'

function isThinking({ item }: Piece): boolean {
  return item.type === 'reasoning'
}

function prefixDigest(preamble: string, pieces: Piece[]): string {
  return digest(preamble + pieces.map(digestOf).join())
}

/** `pieces` with no thinking but the last `count` blocks. */
function withLastThinking(pieces: Piece[], count: number): Piece[] {
  let surplus = pieces.filter(isThinking).length - count
  return pieces.filter((piece) => !isThinking(piece) || surplus-- <= 0)
}

/** `pieces` without the thinking that no longer fits. The last block vouches for all that were sent before it. */
export function withBoundThinking(pieces: Piece[], preamble: string, source: string): Piece[] {
  const last = pieces.findLast(isThinking)
  if (!last) return pieces
  const { prefix, thinkingBefore = 0 } = ownData(last.item, source)
  const candidate = withLastThinking(pieces, thinkingBefore + 1)
  const unchanged = prefix === prefixDigest(preamble, candidate.slice(0, candidate.lastIndexOf(last)))
  return unchanged ? candidate : withLastThinking(pieces, 0)
}

/** Stamps the thinking among `received`, the response to `sent`. */
export function stampThinking(sent: Piece[], received: Item[], preamble: string, source: string): void {
  const before = [...sent]
  for (const item of received.slice(0, received.findLastIndex(({ type }) => type === 'reasoning') + 1)) {
    const piece = pieceOf(item, source)
    if (!piece.text) continue
    if (isThinking(piece)) {
      keep(item, source, {
        prefix: prefixDigest(preamble, before),
        thinkingBefore: before.filter(isThinking).length,
      })
    }
    before.push(piece)
  }
}
