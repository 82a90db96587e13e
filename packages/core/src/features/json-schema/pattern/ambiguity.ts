import type { PatternNode } from './parse.ts'

/**
 * What can come next in a text, as a set of bits: one for each ASCII character, and the three below.
 * A set may hold too much, which only makes a pattern look more ambiguous than it is.
 */
type NextSet = bigint

const nonAscii: NextSet = 0b001n
const endOfText: NextSet = 0b010n
/** The pattern has nothing left to match, so the search has succeeded. */
const success: NextSet = 0b100n
const firstAsciiBit = 3
/** Every bit but `success`. */
const anything: NextSet = -5n

/** Where a backtracking engine may have to try more than one way. */
export interface Ambiguity {
  /** The choices and repeats at which the next character does not settle which way to go. */
  undecided: Set<PatternNode>
  /** The repeats that end the pattern. Once one has its minimum count, the search has succeeded. */
  final: Set<PatternNode>
}

/** How a node begins. */
interface Start {
  first: NextSet
  canBeEmpty: boolean
}

/** Finds the ambiguous parts of a pattern. In `[a-z]*@` one character settles each step, and in `[a-z]*z` it does not. */
export function findAmbiguity(pattern: PatternNode): Ambiguity {
  const ambiguity: Ambiguity = { undecided: new Set(), final: new Set() }
  const starts = new Map<PatternNode, Start>()

  /** `after` is what can follow the node. */
  function visit(node: PatternNode, after: NextSet): void {
    if (node.kind === 'sequence') {
      for (const part of node.parts.toReversed()) {
        visit(part, after)
        after = nextOf(startOf(part, starts), after)
      }
    } else if (node.kind === 'choice') {
      if (overlap(node.branches.map((branch) => nextOf(startOf(branch, starts), after)))) ambiguity.undecided.add(node)
      for (const branch of node.branches) visit(branch, after)
    } else if (node.kind === 'repeat') {
      const body = startOf(node.body, starts)
      if (body.canBeEmpty || overlap([body.first, after])) ambiguity.undecided.add(node)
      if (after === success) ambiguity.final.add(node)
      visit(node.body, node.max > 1 ? body.first | after : after)
    } else if (node.kind === 'look') {
      visit(node.body, anything)
    }
  }

  visit(pattern, success)
  return ambiguity
}

/** What must come next for a node to get anywhere. If the node can be empty, that includes what follows it. */
function nextOf({ first, canBeEmpty }: Start, after: NextSet): NextSet {
  return canBeEmpty ? first | after : first
}

function overlap(sets: NextSet[]): boolean {
  let seen = 0n
  for (const set of sets) {
    if (seen & set) return true
    seen |= set
  }
  return false
}

function startOf(node: PatternNode, known: Map<PatternNode, Start>): Start {
  const start = known.get(node) ?? findStart(node, known)
  known.set(node, start)
  return start
}

function findStart(node: PatternNode, known: Map<PatternNode, Start>): Start {
  switch (node.kind) {
    case 'character':
      return { first: charactersOf(node.sticky), canBeEmpty: false }
    case 'position':
      return { first: node.sticky.source === '$' ? endOfText : anything, canBeEmpty: false }
    case 'look':
      return { first: anything, canBeEmpty: false }
    case 'repeat': {
      const { first, canBeEmpty } = startOf(node.body, known)
      return { first, canBeEmpty: canBeEmpty || node.min === 0 }
    }
    case 'sequence': {
      const parts = node.parts.map((part) => startOf(part, known))
      const first = parts.reduceRight((after, part) => nextOf(part, after), 0n)
      return { first, canBeEmpty: parts.every((part) => part.canBeEmpty) }
    }
    case 'choice': {
      const branches = node.branches.map((branch) => startOf(branch, known))
      const first = branches.reduce((all, branch) => all | branch.first, 0n)
      return { first, canBeEmpty: branches.some((branch) => branch.canBeEmpty) }
    }
  }
}

/** Asks the engine about each ASCII character, and judges the others from how the atom is written. */
function charactersOf(sticky: RegExp): NextSet {
  let set = 0n
  for (let code = 0; code < 128; code++) {
    sticky.lastIndex = 0
    if (sticky.test(String.fromCharCode(code))) set |= 1n << BigInt(firstAsciiBit + code)
  }
  // A dot, a negated class, a wide or numeric escape, or a character that is not printable ASCII.
  const mayMatchMore = /^\.|^\[\^|\\[DWSspPux\d]|[^ -~]/.test(sticky.source)
  // An empty set would overlap nothing, and so hide the ambiguity of what comes before it.
  return mayMatchMore || set === 0n ? set | nonAscii : set
}
