const markup = Symbol('markup')

/** Markup that is safe to send. Only `html` and `trusted` make it, and no stored JSON can pass for it. */
export interface Html {
  [markup]: string
}

/** What may be put into markup. Nothing is shown for `false` and `undefined`. */
export type Child = Html | string | number | false | undefined | readonly Child[]

/** A template in which every value stays text, in an element or in a quoted attribute. */
export function html(strings: TemplateStringsArray, ...values: Child[]): Html {
  // The indentation of the source would otherwise be half of a page.
  const pieces = strings.map((piece) => piece.replace(/\n\s+/g, '\n'))
  return trusted(pieces.reduce((text, piece, index) => text + toText(values[index - 1]) + piece))
}

/** Marks the inspector's own source as markup. */
export function trusted(text: string): Html {
  return { [markup]: text }
}

/** The text to send. */
export function toText(child: Child): string {
  if (child === false || child === undefined) return ''
  if (Array.isArray(child)) return child.map(toText).join('')
  if (typeof child === 'object' && child !== null && markup in child) return child[markup]
  return String(child).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
}

/** A link within the inspector. It has no path, so it works wherever the handler is mounted. */
export function linkTo(query: Record<string, string | readonly string[] | undefined>): string {
  const pairs = Object.entries(query).flatMap(([name, values]) => [values ?? []].flat().map((value) => [name, value]))
  return `?${new URLSearchParams(pairs)}`
}
