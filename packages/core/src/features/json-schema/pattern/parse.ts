/** A regular expression as a tree. */
export type PatternNode =
  /** One character, such as `a`, `\d` or `[^,]`. `sticky` tests for it at `lastIndex`. */
  | { kind: 'character'; sticky: RegExp }
  /** `^`, `$`, `\b` or `\B`, which match a position and take no character. */
  | { kind: 'position'; sticky: RegExp }
  | { kind: 'sequence'; parts: PatternNode[] }
  | { kind: 'choice'; branches: PatternNode[] }
  | { kind: 'repeat'; body: PatternNode; min: number; max: number }
  | { kind: 'look'; body: PatternNode; behind: boolean; negated: boolean }

/** Parses a pattern. The engine has accepted it already, so there are no syntax errors to find. */
export function parsePattern({ source, flags }: RegExp): PatternNode {
  const tokens = tokenize(source, flags)
  let next = 0

  /** Reads up to the `)` that closes the current group, or to the end of the pattern. */
  function readGroup(): PatternNode {
    let parts: PatternNode[] = []
    const branches: PatternNode[] = [{ kind: 'sequence', parts }]
    for (let token = tokens[next++]; token !== undefined && token !== ')'; token = tokens[next++]) {
      const counts = countsOf(token)
      if (counts) {
        parts.push({ kind: 'repeat', body: parts.pop()!, ...counts })
      } else if (token === '|') {
        parts = []
        branches.push({ kind: 'sequence', parts })
      } else {
        parts.push(token.startsWith('(') ? groupOf(token, readGroup()) : atomOf(token, flags))
      }
    }
    return branches.length > 1 ? { kind: 'choice', branches } : branches[0]!
  }

  return readGroup()
}

function tokenize(source: string, flags: string): string[] {
  const groupOpening = /\((?:\?(?:<?[=!]|<.*?>|:))?/
  const characterClass = /\[(?:\\.|[^\]])*\]/
  const bracedEscape = /\\[pPu]\{.*?\}/
  const surrogatePair = /\\u[dD][89abAB]..\\u[dD][c-fC-F]../
  const escape = /\\(?:u[\da-fA-F]{4}|x[\da-fA-F]{2}|c[a-zA-Z]|0[0-7]{0,2}|.)/
  const quantifier = /(?:[*+?]|\{\d+,?\d*\})\??/
  const unicodeEscapes = flags.includes('u') ? [bracedEscape, surrogatePair] : []
  const forms = [groupOpening, characterClass, ...unicodeEscapes, escape, quantifier, /./]
  return source.match(new RegExp(forms.map((form) => form.source).join('|'), `gs${flags}`)) ?? []
}

/** How often a quantifier repeats. Whether it is lazy makes no difference to whether a text matches. */
function countsOf(token: string): { min: number; max: number } | undefined {
  if (token.startsWith('*')) return { min: 0, max: Infinity }
  if (token.startsWith('+')) return { min: 1, max: Infinity }
  if (token.startsWith('?')) return { min: 0, max: 1 }
  const [, min, comma, max] = /^\{(\d+)(,?)(\d*)/.exec(token) ?? []
  if (min === undefined) return undefined
  return { min: Number(min), max: Number(comma ? max || Infinity : min) }
}

function groupOf(opening: string, body: PatternNode): PatternNode {
  if (!['(?=', '(?!', '(?<=', '(?<!'].includes(opening)) return body
  return { kind: 'look', body, behind: opening.includes('<'), negated: opening.includes('!') }
}

function atomOf(token: string, flags: string): PatternNode {
  const kind = ['^', '$', '\\b', '\\B'].includes(token) ? 'position' : 'character'
  return { kind, sticky: new RegExp(token, `${flags}y`) }
}

/** Whether every match must begin at the start of the text. */
export function isAnchored(node: PatternNode | undefined): boolean {
  if (node?.kind === 'sequence') return isAnchored(node.parts[0])
  if (node?.kind === 'choice') return node.branches.every(isAnchored)
  return node?.kind === 'position' && node.sticky.source === '^'
}
