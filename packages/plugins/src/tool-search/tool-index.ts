import type { ToolDefinition } from 'pawl'
import { indexDocuments, type Search } from '../search/text-index.ts'

/** Indexes tools under their names. A query that is a tool's name finds that tool first. */
export function indexTools(tools: readonly ToolDefinition[]): Search {
  const search = indexDocuments(
    tools.map(({ function: { name, description, parameters } }) => ({
      id: name,
      name,
      text: description,
      details: proseOf(parameters).join(' '),
    })),
  )
  const names = tools.map((tool) => tool.function.name)
  return (query) => {
    const wanted = unstyled(query)
    const named = names.includes(query) ? [query] : names.filter((name) => unstyled(name) === wanted)
    return [...new Set([...named, ...search(query)])]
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
