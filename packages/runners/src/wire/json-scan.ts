/** How far a piece of JSON text has got. Each character is looked at once, however the text is split. */
export interface Scan {
  depth: number
  deepest: number
  inString: boolean
  escaped: boolean
}

/** The scan of no text. */
export function startScan(): Scan {
  return { depth: 0, deepest: 0, inString: false, escaped: false }
}

/** Moves a scan past more text. Tells whether the outermost object or array has closed. */
export function advance(scan: Scan, text: string): boolean {
  for (let at = 0; at < text.length; at++) {
    const character = text[at]
    if (scan.escaped) scan.escaped = false
    else if (character === '"') scan.inString = !scan.inString
    else if (scan.inString) scan.escaped = character === '\\'
    else if (character === '{' || character === '[') scan.deepest = Math.max(scan.deepest, ++scan.depth)
    else if (character === '}' || character === ']') scan.depth--
  }
  return scan.deepest > 0 && scan.depth === 0
}

/** The scan of a whole text. */
export function scanOf(text: string): Scan {
  const scan = startScan()
  advance(scan, text)
  return scan
}

/** Whether a model's JSON is within the limits that the core puts on arguments. Past them, it is not to be walked. */
export function withinLimits(text: string, scan: Scan = scanOf(text)): boolean {
  return text.length <= 8_000_000 && scan.deepest <= 100
}
