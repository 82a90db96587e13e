import { findAmbiguity } from './ambiguity.ts'
import type { Pattern } from './compile.ts'
import { backtrackingCost } from './cost.ts'
import { matchWithoutBacktracking } from './match.ts'
import { parsePattern } from './parse.ts'

/** How many steps of Pawl's own matcher one validation may take. */
const maxSteps = 20_000_000
/** About how many steps of the built-in engine take as long as one of those. */
const builtInSpeedup = 200
/** The built-in engine gets a text only if it is sure to need no more than this many steps for each character. */
const maxBuiltInStepsPerCharacter = 1000

/** Whether a text matches one of a schema's patterns. */
export type Matcher = (pattern: string, text: string) => boolean

/**
 * Makes the matcher for one validation, which throws once that has taken too long. The built-in engine is much the
 * faster, but it backtracks, so `^(a+)+$` from an MCP server and forty letters from a model would stop the process.
 * It is used only where its worst case is known to be small.
 */
export function createMatcher(patterns: Map<string, Pattern>): Matcher {
  let stepsLeft = maxSteps
  return (source, text) => {
    const pattern = patterns.get(source)!
    const tree = (pattern.tree ??= parsePattern(pattern.regExp))
    const ambiguity = (pattern.ambiguity ??= findAmbiguity(tree))
    const spend = (steps: number): void => {
      stepsLeft -= steps
      if (stepsLeft < 0) throw new Error(`matching /${source}/ takes too long`)
    }
    const cost = backtrackingCost(tree, ambiguity, text.length)
    if (cost <= maxBuiltInStepsPerCharacter * (text.length + 1)) {
      spend(cost / builtInSpeedup)
      return matchWithBuiltIn(pattern.regExp, text)
    }
    return matchWithoutBacktracking(tree, { text, unicode: pattern.regExp.unicode, spend })
  }
}

function matchWithBuiltIn(regExp: RegExp, text: string): boolean {
  try {
    return regExp.test(text)
  } catch (cause) {
    // The engine keeps a place to return to for each repeat, and runs out of stack after some millions.
    throw new Error(`a text of ${text.length} characters is too long to match against /${regExp.source}/`, { cause })
  }
}
