import MiniSearch from 'minisearch'
import type { ToolDefinition } from 'pawl'
import { termsOf } from './terms.ts'

/** Indexes tools, and returns a function that gives the names of those that match a query, best first. */
export function indexTools(tools: readonly ToolDefinition[]): (query: string) => string[] {
  const index = new MiniSearch({
    idField: 'name',
    fields: ['name', 'description', 'parameters'],
    tokenize: termsOf,
    // A number can tell one tool from another, but in a parameter it is only an example or a default.
    processTerm: (term, field) => (field !== 'parameters' || /\D/.test(term)) && term,
    searchOptions: {
      // A request that repeats a word does not want it more.
      tokenize: (query) => [...new Set(termsOf(query))],
      boost: { parameters: 0.5 },
      prefix: (term) => term.length > 3,
      fuzzy: (term) => term.length > 5 && term.length < 20 && 0.2,
    },
  })
  index.addAll(tools.map((tool) => ({ ...tool.function, parameters: proseOf(tool.function.parameters).join(' ') })))
  const names = tools.map((tool) => tool.function.name)
  return (query) => {
    const wanted = unstyled(query)
    const named = names.includes(query) ? [query] : names.filter((name) => unstyled(name) === wanted)
    return [...new Set([...named, ...index.search(query).map(({ id }) => id)])]
  }
}

/** The same for `get_user`, `getUser`, `get.user` and "get user". */
function unstyled(name: string): string {
  return name.toLowerCase().replace(/[\s\p{P}]/gu, '')
}

/** What a schema says in words, at any depth: names, descriptions and allowed values. */
function proseOf(schema: unknown): unknown[] {
  if (typeof schema !== 'object' || schema === null) return []
  return Object.entries(schema).flatMap(([keyword, value]) => {
    if (keyword === 'properties') return [...Object.keys(Object(value)), ...proseOf(Object.values(Object(value)))]
    if (!['title', 'description', 'enum', 'const'].includes(keyword)) return proseOf(value)
    return [value].flat().filter((text) => typeof text === 'string')
  })
}
