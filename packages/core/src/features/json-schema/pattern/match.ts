import { isAnchored, type PatternNode } from './parse.ts'

/** More positions than this in one set would not fit in a small heap. */
const maxPositions = 4_000_000

interface Search {
  text: string
  unicode: boolean
  /** Is told of all work done, and throws when there has been too much. */
  spend(steps: number): void
  /** For each lookbehind, the positions at which its body can end. */
  behind: Map<PatternNode, Set<number>>
}

/**
 * Tests a text against a pattern without backtracking. Where a backtracking engine tries one way to match at a time,
 * this carries every position that the pattern can have reached through each of its parts together.
 */
export function matchWithoutBacktracking(pattern: PatternNode, options: Omit<Search, 'behind'>): boolean {
  const search: Search = { ...options, behind: new Map() }
  return advance(search, pattern, isAnchored(pattern) ? [0] : allPositions(search)).length > 0
}

/** From the positions at which a node may start, finds those at which it can end. */
function advance(search: Search, node: PatternNode, starts: number[]): number[] {
  search.spend(node.kind === 'repeat' ? 0 : starts.length + 1)
  switch (node.kind) {
    case 'character':
    case 'position':
      return advanceAtom(search.text, node.sticky, starts)
    case 'sequence':
      return node.parts.reduce((positions, part) => advance(search, part, positions), starts)
    case 'choice':
      return [...new Set(node.branches.flatMap((branch) => advance(search, branch, starts)))]
    case 'repeat':
      return advanceRepeat(search, node, starts)
    case 'look':
      return starts.filter((start) => looksAt(search, node, start) !== node.negated)
  }
}

function advanceAtom(text: string, sticky: RegExp, starts: number[]): number[] {
  const ends: number[] = []
  for (const start of starts) {
    sticky.lastIndex = start
    if (sticky.test(text)) ends.push(sticky.lastIndex)
  }
  return ends
}

function advanceRepeat(
  search: Search,
  { body, min, max }: PatternNode & { kind: 'repeat' },
  starts: number[],
): number[] {
  const ends = new Set<number>()
  let positions = starts
  for (let times = 0; positions.length > 0; times++) {
    if (times >= min) {
      // A position that was reached with fewer repeats has been followed already.
      positions = positions.filter((position) => !ends.has(position))
      if (ends.size + positions.length > maxPositions) search.spend(Infinity)
      for (const position of positions) ends.add(position)
    }
    positions = times < max ? advance(search, body, positions) : []
  }
  return [...ends]
}

/** Whether the body of a lookahead starts at a position, or the body of a lookbehind ends there. */
function looksAt(search: Search, { body, behind }: PatternNode & { kind: 'look' }, position: number): boolean {
  if (!behind) return advance(search, body, [position]).length > 0
  const ends = search.behind.get(body) ?? new Set(advance(search, body, allPositions(search)))
  search.behind.set(body, ends)
  return ends.has(position)
}

/** Every position in the text. In Unicode mode there is none inside a surrogate pair. */
function allPositions({ text, unicode }: Search): number[] {
  const positions = [0]
  for (let position = 0; position < text.length;) {
    position += unicode && text.codePointAt(position)! > 0xffff ? 2 : 1
    positions.push(position)
  }
  return positions
}
