import type { Ambiguity } from './ambiguity.ts'
import type { PatternNode } from './parse.ts'

/** A schema's pattern. The matcher adds its analysis on first use, so that defining a tool does not load that code. */
export interface Pattern {
  regExp: RegExp
  tree?: PatternNode
  ambiguity?: Ambiguity
}

/** Compiles a JSON Schema `pattern`. Throws if it is invalid, or if it could not be matched without backtracking. */
export function compilePattern(source: string): Pattern {
  // Other escapes are blanked first, so that an escaped backslash or bracket is not mistaken for syntax.
  const syntax = source.replace(/\\[^1-9k]/g, '_')
  const hasBackReference = /\\[1-9k]/.test(syntax)
  const hasInlineFlag = /\(\?[ims-]/.test(syntax)
  if (hasBackReference || hasInlineFlag) throw new Error('it has a back-reference or a flag')
  try {
    return { regExp: new RegExp(source, 'u') }
  } catch (error) {
    // Escapes such as `\_` are common, and valid only outside Unicode mode, where `\p{L}` would mean something else.
    if (/\\[pu]\{/i.test(source)) throw error
    return { regExp: new RegExp(source) }
  }
}
