import type { Item, RunnerContext, ToolDefinition } from 'pawl'
import { contentsOf, type Media } from '../item-text.ts'

/** Counts the tokens of a text. */
export type CountTokens = (text: string) => number

/** Sizes, in tokens. */
export interface Meter {
  text: CountTokens
  items(items: readonly Item[]): number
  /** What a request holds besides its items. */
  preamble(request: RunnerContext): number
}

/** What a provider spends on marking out one message, call, result or tool. */
export const framingTokens = 16

const imageTokens = 1600

// Roughly where tokenizers cut.
const piece = / ?(?:[A-Z]?[a-z]{1,4}|[A-Z]{1,2}|[!-/:-@[-`{-~]{1,3})|\d{1,2}|\s{1,4}|[\ud800-\udbff][\udc00-\udfff]/g

// What no vocabulary has words for, as in hashes, base64 and random ids.
const oddity = /[a-z][A-Z]|[b-df-hj-np-tv-xz]{4}|[jqxz][b-df-hj-np-tv-z]/g

/** An estimate that needs no vocabulary, and is meant to be too high. */
export function estimateTokens(text: string): number {
  const pieces = text.replace(piece, '.').replace(/\P{ASCII}+/gu, '').length + (text.match(oddity)?.length ?? 0)
  // Outside ASCII, a character can cost nearly a token for each of its bytes.
  const extraBytes = new TextEncoder().encode(text).length - text.length
  return Math.ceil(Math.max(pieces + extraBytes, text.length / 3))
}

/** A guess, since each provider has its own price for a picture or a page. */
export function mediaTokens(media: readonly Media[]): number {
  const guess = ({ type, url }: Media): number =>
    type === 'image' ? imageTokens : Math.max(imageTokens, url.length / (url.startsWith('data:text/') ? 3 : 25))
  return Math.ceil(sum(media.map(guess)))
}

/** A meter that counts each item and each tool once. */
export function createMeter(count: CountTokens): Meter {
  const sizes = new WeakMap<object, number>()

  function measure(part: Item | ToolDefinition): number {
    if (part.type === 'function') return count(JSON.stringify(part.function))
    // Mostly signatures and encrypted reasoning, which stand for fewer tokens than their text would make.
    const hidden = Math.ceil((JSON.stringify(part.provider?.data)?.length ?? 0) / 4)
    if (part.type === 'opaque') return hidden
    if (part.type === 'reasoning') return hidden + count(part.text)
    if (part.type === 'tool_call') return hidden + count(`${part.id} ${part.name} ${part.arguments}`)
    const { text, media } = contentsOf(part)
    const label = part.type === 'tool_result' ? count(`${part.toolCallId} ${part.toolName}`) : 0
    return hidden + label + count(text) + mediaTokens(media)
  }

  function sizeOf(part: Item | ToolDefinition): number {
    if (!sizes.has(part)) sizes.set(part, framingTokens + measure(part))
    return sizes.get(part)!
  }

  return {
    text: count,
    items: (items) => sum(items.map(sizeOf)),
    preamble: ({ instructions, tools, params }) =>
      framingTokens + count(instructions + (JSON.stringify(params.outputSchema) ?? '')) + sum(tools.map(sizeOf)),
  }
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, each) => total + each, 0)
}
