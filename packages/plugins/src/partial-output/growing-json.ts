/** JSON text that arrives in pieces. Each character is looked at once. */
export interface GrowingJson {
  add(piece: string): void
  /** The text so far, with what is open closed and what is unfinished left out. It is empty until a value has begun. */
  closed(): string
}

/** An object or an array that is still open. */
interface Level {
  /** What closes it and all that it is in. */
  closing: string
  outer: Level | undefined
}

/** Follows the latest object or array that began a line. Words or a code fence around it are ignored. */
export function growingJson(): GrowingJson {
  let text = ''
  let level: Level | undefined
  let string: 'key' | 'value' | undefined
  let isKeyNext = false
  let isLineStart = true
  /** How many characters the escape that is being read still needs. It is -1 just after the backslash. */
  let escapeLeft = 0
  let isInLiteral = false
  /** The longest start of `text` that can be closed, and what closes it. */
  let whole = { length: 0, closing: '' }

  function markWhole(length: number, quote: string = ''): void {
    whole = { length, closing: quote + (level?.closing ?? '') }
  }

  function readInString(char: string): void {
    if (escapeLeft === -1) escapeLeft = char === 'u' ? 4 : 0
    else if (escapeLeft > 0) escapeLeft--
    else if (char === '\\') escapeLeft = -1
    else if (char === '"') {
      if (string === 'value') markWhole(text.length)
      string = undefined
    }
    if (string === 'value' && escapeLeft === 0) markWhole(text.length, '"')
  }

  function readOutsideString(char: string): void {
    // A number is shown only once it has ended: "1" may yet be 1200.
    const continuesLiteral = /[\w.+-]/.test(char)
    if (isInLiteral && !continuesLiteral) markWhole(text.length - 1)
    isInLiteral = continuesLiteral
    if (char === '"') string = isKeyNext ? 'key' : 'value'
    if (char === '{' || char === '[')
      level = { closing: (char === '{' ? '}' : ']') + (level?.closing ?? ''), outer: level }
    if (char === '}' || char === ']') level = level?.outer
    if ('{[,:'.includes(char)) isKeyNext = char !== ':' && level!.closing.startsWith('}')
    if ('{}[]'.includes(char)) markWhole(text.length)
  }

  return {
    add(piece) {
      for (const char of piece) {
        if (level || (isLineStart && '{['.includes(char))) {
          text = level ? text + char : char
          if (string) readInString(char)
          else readOutsideString(char)
        }
        isLineStart = char === '\n' || (isLineStart && char.trim() === '')
      }
    },
    closed() {
      const start = text.slice(0, whole.length)
      // Half of a surrogate pair is no character yet.
      const halfPair = /(?:[\ud800-\udbff]|(?<!\\)\\ud[89ab]\w\w)$/i.exec(start.slice(-7))?.[0] ?? ''
      return start.slice(0, start.length - halfPair.length) + whole.closing
    },
  }
}
