import type { Item, RunnerContext, ToolDefinition } from 'pawl'
import { historyMapper, once } from '../caches.ts'
import { contentsOf, type Media } from '../item-text.ts'
import type { CountTokens } from './count-tokens.ts'

/** Sizes, in tokens. */
export interface Meter {
  text: CountTokens
  items(items: readonly Item[]): number
  tools(tools: readonly ToolDefinition[]): number
  /** What a request holds besides its items. */
  preamble(request: RunnerContext): number
}

/** What a provider spends on marking out one message, call, result or tool. */
export const framingTokens = 16

const imageTokens = 1600

/** Up to this many items, adding up their sizes costs less than remembering the total. */
const fewItems = 16

/** A guess, since each provider has its own price for a picture or a page. */
export function mediaTokens(media: readonly Media[]): number {
  const guess = ({ type, url }: Media): number =>
    type === 'image' ? imageTokens : Math.max(imageTokens, url.length / (url.startsWith('data:text/') ? 3 : 25))
  return Math.ceil(sum(media.map(guess)))
}

/** A meter that counts each item and each tool once. */
export function createMeter(count: CountTokens): Meter {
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

  const sizeOf = once((part: Item | ToolDefinition) => framingTokens + measure(part))
  const sizeOfAll = (parts: readonly (Item | ToolDefinition)[]): number => sum(parts.map(sizeOf))
  const runningTotals = historyMapper<number>((item, total = 0) => total + sizeOf(item))
  // A long system prompt would otherwise be counted again at every step.
  let lastPreamble = { text: '', tokens: 0 }

  return {
    text: count,
    items: (items) => (items.length > fewItems ? runningTotals(items).at(-1)! : sizeOfAll(items)),
    tools: sizeOfAll,
    preamble: ({ instructions, tools, providerTools, params }) => {
      const text = [instructions, JSON.stringify(params.outputSchema), JSON.stringify(providerTools)].join('')
      if (text !== lastPreamble.text) lastPreamble = { text, tokens: count(text) }
      return framingTokens + lastPreamble.tokens + sizeOfAll(tools)
    },
  }
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, each) => total + each, 0)
}
