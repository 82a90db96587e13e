const stopWords =
  /^(an?|about|also|am|and|any|are|as|at|be|been|but|by|can|could|did|do|does|for|from|had|has|have|he|her|hi|his|how|i|if|in|into|is|it|its|just|like|me|my|need|of|on|or|our|please|she|should|so|some|than|thanks?|that|the|their|them|then|there|these|they|this|those|to|us|want|was|we|were|what|when|where|which|who|will|with|would|you|your)$/

let segmenter: Intl.Segmenter | undefined

/** The terms under which a text is indexed or looked up. */
export function termsOf(text: string): string[] {
  const identifiers = text.normalize('NFKC').match(/[\p{L}\p{M}\p{N}_-]+/gu) ?? []
  return identifiers
    .flatMap((identifier) => {
      const words = wordsOf(identifier)
      // Joined words count too, so that "GitHub" meets "github", and a tool's exact name outweighs its words.
      const pairs = words.slice(1).map((word, at) => words[at] + word)
      return [...words, ...pairs, ...(words.length > 2 ? [words.join('')] : [])]
    })
    .map((word) =>
      word
        .normalize('NFD')
        .replace(/[\u0300-\u036f]/g, '')
        .toLowerCase(),
    )
    .filter((word) => !stopWords.test(word) && !/^[a-z]?$/.test(word))
    .map(stem)
}

function wordsOf(identifier: string): string[] {
  const words = identifier.split(/[_-]+|(?<=\p{Ll})(?=\p{Lu})|(?<=[\p{Lu}\d])(?=\p{Lu}\p{Ll}{2})/u).filter(Boolean)
  if (/^[\w-]+$/.test(identifier)) return words
  // Chinese, Japanese and Thai put no spaces between words.
  const spaceless = (segmenter ??= new Intl.Segmenter(undefined, { granularity: 'word' }))
  return words.flatMap((word) => Array.from(spaceless.segment(word), ({ segment }) => segment))
}

/** Brings the usual forms of an English word together: "calculates", "calculating" and "calculation". */
function stem(word: string): string {
  return word
    .replace(/(?<=..[^sui])s$/, '')
    .replace(/(?<=.{3})(ing|ed|(?<=[st])ion)$/, '')
    .replace(/(?<=.{3})e$/, '')
    .replace(/(?<=..)y$/, 'i')
    .replace(/(?<=..)([a-z])\1$/, '$1')
}
