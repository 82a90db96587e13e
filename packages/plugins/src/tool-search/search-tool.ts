import { tool, type Tool } from 'pawl'
import * as v from 'valibot'
import type { Search } from '../search/text-index.ts'
import { loadDescribed, loadListed, searchName } from './loaded.ts'

/** The tool that searches `tools` and loads the best matches. `search` may know of other tools too. */
export function searchTool(
  tools: readonly Tool[],
  search: Search,
  { maxResults, keepCache }: { maxResults: number; keepCache: boolean },
): Tool {
  const byName = new Map(tools.map((each) => [each.function.name, each.function]))

  function definitionOf(name: string): object {
    const { description, parameters } = byName.get(name)!
    return { name, description, parameters }
  }

  return tool({
    name: searchName,
    description:
      'Find and load more tools. Many are available that you cannot see yet, so search before saying that ' +
      'something cannot be done. The best matches can be called from your next step on.',
    parameters: v.object({
      query: v.pipe(
        v.string(),
        v.check((query) => query.length <= 10_000, 'Use at most 10,000 characters'),
        v.description('What the tool should do, in a few words, or its name.'),
      ),
    }),
    readOnly: true,
    execute({ query }, ctx) {
      const loaded = search(query)
        .filter((name) => byName.has(name))
        .slice(0, maxResults)
      if (loaded.length === 0) return { loaded, hint: 'Nothing matched. Try other words, or English ones.' }
      const load = keepCache ? loadDescribed : loadListed
      load(ctx, loaded)
      // A tool that was found before is described again, since a summary may have replaced that result.
      return keepCache ? { loaded, definitions: loaded.map(definitionOf) } : { loaded }
    },
  })
}
