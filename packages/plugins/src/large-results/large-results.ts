import { checkOptions, tool, type AgentPlugin, type Item, type Tool, type ToolResultItem } from 'pawl'
import * as v from 'valibot'
import { historyMapper, once } from '../caches.ts'
import { summaryIn } from '../compaction/summary-message.ts'
import { contentsOf, withContents } from '../item-text.ts'
import { namedBy } from '../tool-choice.ts'
import { describesTools } from '../tool-search/loaded.ts'
import { atLeast } from '../whole-number.ts'
import { matches, page } from './pages.ts'

/** The options of `largeResults`. */
export interface LargeResultsOptions {
  /** The most text that the model gets of one result at a time, in UTF-16 units. Defaults to 20,000. */
  maxChars?: number | undefined
}

const readerName = 'read_result'

/**
 * Shows the model only the start of a long tool result, and gives it `read_result` to page through or search the rest.
 * The thread, the events and the turn's result keep the whole value.
 */
export function largeResults(options: LargeResultsOptions = {}): AgentPlugin {
  const schema = v.strictObject({ maxChars: v.optional(atLeast(1)) })
  const { maxChars = 20_000 } = checkOptions('largeResults()', schema, options)
  const reader = readerTool(maxChars)
  const preview = once((item: Item): Item => {
    if (item.type !== 'tool_result' || isShownWhole(item)) return item
    const { text, media } = contentsOf(item)
    return text.length > maxChars ? withContents(item, page(text, item.toolCallId, 0, maxChars), media) : item
  })
  const withPreviews = historyMapper(preview)

  return {
    name: 'largeResults',
    extendTools: () => [reader],
    dynamicParams({ history, tools, toolChoice }) {
      const shown = withPreviews(history)
      if (shown.some((item, at) => item !== history[at])) return { history: shown }
      // A history that begins with a summary may have had long results, which can still be read.
      if (namedBy(toolChoice).includes(readerName) || history.some(summaryIn)) return {}
      return { tools: tools.filter((each) => each.function.name !== readerName) }
    },
  }
}

/** A page is already within the limit, and the model needs all of a tool's definition to call it. */
function isShownWhole(result: ToolResultItem): boolean {
  return result.toolName === readerName || describesTools(result)
}

function readerTool(maxChars: number): Tool {
  return tool({
    name: readerName,
    description: 'Read more of a tool result that was cut short, or search it.',
    parameters: v.object({
      id: v.pipe(v.string(), v.description('The id given where the result was cut.')),
      offset: v.optional(v.pipe(v.number(), v.integer(), v.minValue(0), v.description('Where to start. Default: 0.'))),
      query: v.optional(v.pipe(v.string(), v.maxLength(1000), v.description('Plain text to find, in any case.'))),
    }),
    readOnly: true,
    async execute({ id, offset = 0, query }, { history, loadHistory }) {
      const isWanted = (item: Item): boolean => item.type === 'tool_result' && item.toolCallId === id
      const searched = history.some(isWanted) ? history : await loadHistory()
      const result = searched.findLast(isWanted)
      if (result?.type !== 'tool_result') {
        const results = searched.filter((item) => item.type === 'tool_result')
        const long = results.filter((item) => contentsOf(item).text.length > maxChars).slice(-20)
        const known = long.map((item) => `"${item.toolCallId}" (${item.toolName})`).join(', ')
        throw new Error(`No result has that id. The latest long ones: ${known || 'none'}.`)
      }
      const { text } = contentsOf(result)
      if (offset > text.length) throw new Error(`The offset is past the end: the result has ${text.length} characters.`)
      return query ? matches(text, query, offset, maxChars) : page(text, id, offset, maxChars)
    },
  })
}
