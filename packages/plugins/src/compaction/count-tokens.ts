import { ConfigError } from 'pawl'
import { take } from '../characters.ts'

/** Counts the tokens of a text. */
export type CountTokens = (text: string) => number

const chunkLength = 32_768

// Roughly where tokenizers cut.
const piece = / ?(?:[A-Z]?[a-z]{1,4}|[A-Z]{1,2}|[!-/:-@[-`{-~]{1,3})|\d{1,2}|\s{1,4}|[\ud800-\udbff][\udc00-\udfff]/g

// What no vocabulary has words for, as in hashes, base64 and random ids.
const oddity = /[a-z][A-Z]|[b-df-hj-np-tv-xz]{4}|[jqxz][b-df-hj-np-tv-z]/g

/** An estimate that needs no vocabulary, and is meant to be too high. */
function estimateTokens(text: string): number {
  const pieces = text.replace(piece, '.').replace(/[\u0080-\uffff]+/g, '').length + (text.match(oddity)?.length ?? 0)
  // Outside ASCII, a character can cost nearly a token for each of its bytes.
  const extraBytes = new TextEncoder().encode(text).length - text.length
  return Math.ceil(Math.max(pieces + extraBytes, text.length / 3))
}

/**
 * Counts with the user's tokenizer, or else the estimate. Counting takes many times a text's size in memory, so a long
 * one is counted in chunks. Once it has passed `maxTokens` it will be clipped anyway, and the rest is extrapolated.
 */
export function tokenCounter(countTokens: CountTokens | undefined, maxTokens: number): CountTokens {
  const count = countTokens ? checked(countTokens) : estimateTokens
  return (text) => {
    if (text.length <= chunkLength) return count(text)
    let tokens = 0
    let counted = 0
    while (counted < text.length && tokens <= maxTokens) {
      const chunk = take(text, counted, chunkLength)
      tokens += count(chunk)
      counted += chunk.length
    }
    return Math.ceil(tokens * (text.length / counted))
  }
}

function checked(countTokens: CountTokens): CountTokens {
  function countOrEstimate(text: string): number {
    try {
      return countTokens(text)
    } catch {
      // Tokenizers refuse some texts, such as "<|endoftext|>", and one message must not end its thread.
      // A tokenizer that is broken throws here too.
      countTokens('Hello.')
      return estimateTokens(text)
    }
  }
  return (text) => {
    const count = countOrEstimate(text)
    if (Number.isFinite(count) && count >= 0) return count
    throw new ConfigError('compaction(): countTokens must return a number of tokens at once, not a promise or a list.')
  }
}
