import type { Ambiguity } from './ambiguity.ts'
import { isAnchored, type PatternNode } from './parse.ts'

/** The most that one node can cost a backtracking engine, from one position. */
interface Cost {
  /** In how many ways it can match. What follows it is tried once for each. */
  ways: number
  /** How many characters it reads while it tries them all. */
  reads: number
  /** Whether it reads any character more than once, as a lookahead does. */
  rereads: boolean
}

type Context = Ambiguity & { textLength: number }

const unbounded: Cost = { ways: Infinity, reads: Infinity, rereads: true }

/** An upper bound on the steps that a backtracking engine takes to test any text of this length. */
export function backtrackingCost(pattern: PatternNode, ambiguity: Ambiguity, textLength: number): number {
  const starts = isAnchored(pattern) ? 1 : textLength + 1
  const { reads } = costOf(pattern, { ...ambiguity, textLength })
  // At each character that is read, every part of the pattern may be tried once and fail at once.
  return starts * reads * sizeOf(pattern)
}

function costOf(node: PatternNode, context: Context): Cost {
  switch (node.kind) {
    case 'character':
    case 'position':
      return { ways: 1, reads: 1, rereads: false }
    case 'sequence':
      return node.parts.map((part) => costOf(part, context)).reduce(inSequence, { ways: 1, reads: 1, rereads: false })
    case 'choice':
      return costOfChoice(node, context)
    case 'repeat':
      return costOfRepeat(node, context)
    case 'look':
      // A lookbehind is matched from right to left, for which `findAmbiguity` says nothing.
      return node.behind ? unbounded : { ways: 1, reads: costOf(node.body, context).reads, rereads: true }
  }
}

function inSequence(first: Cost, second: Cost): Cost {
  return {
    ways: first.ways * second.ways,
    reads: first.reads + first.ways * second.reads,
    rereads: first.rereads || second.rereads,
  }
}

function costOfChoice(node: PatternNode & { kind: 'choice' }, context: Context): Cost {
  const branches = node.branches.map((branch) => costOf(branch, context))
  // In a decided choice only one branch gets past its first character.
  const combine = context.undecided.has(node) ? (a: number, b: number) => a + b : Math.max
  return branches.reduce((all, branch) => ({
    ways: combine(all.ways, branch.ways),
    reads: combine(all.reads, branch.reads),
    rereads: all.rereads || branch.rereads,
  }))
}

function costOfRepeat(node: PatternNode & { kind: 'repeat' }, context: Context): Cost {
  const body = costOf(node.body, context)
  const isPlain = body.ways === 1 && !body.rereads
  // Past its minimum, each repeat has to take a character.
  const max = isPlain && context.final.has(node) ? node.min : Math.min(node.max, node.min + context.textLength)
  const exits = context.undecided.has(node) ? max - node.min + 1 : 1
  const routes = body.ways === 1 ? 1 : body.ways ** max
  const reads = routes * (max + 1) * body.reads
  // A plain body reads each character once, however many repeats are nested inside it.
  const onePass = isPlain ? node.min + context.textLength + 1 : Infinity
  return { ways: exits * routes, reads: Math.min(reads, onePass), rereads: body.rereads }
}

function sizeOf(node: PatternNode): number {
  if ('body' in node) return 1 + sizeOf(node.body)
  if ('sticky' in node) return 1
  const children = node.kind === 'sequence' ? node.parts : node.branches
  return children.reduce((size, child) => size + sizeOf(child), 1)
}
