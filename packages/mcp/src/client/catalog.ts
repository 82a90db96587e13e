import { ConfigError, type Tool } from 'pawl'
import type { McpOptions } from './options.ts'
import type { Pool } from './pool.ts'
import { remoteTool } from './remote-tool.ts'
import type { McpTool } from './types.ts'

/** What is made of a server's list. */
export interface Catalog {
  tools: Tool[]
  skipped: { name: string; message: string }[]
}

/**
 * Returns a function that turns a server's list into tools. A definition that has not changed gives the same tool as
 * last time, whoever's list it is in, so that what is cached by identity, such as a search index, stays valid.
 */
export function createCatalog(
  pool: Pool,
  options: McpOptions<any>,
): (listed: unknown[], subject: string) => Promise<Catalog> {
  const { include, approval } = options
  const catalogs = new WeakMap<unknown[], Promise<Catalog>>()
  let known = new Map<string, Tool>()

  async function build(listed: unknown[], subject: string): Promise<Catalog> {
    const skipped: Catalog['skipped'] = []
    function skip(name: string, reason: string): void {
      skipped.push({ name, message: `${subject}: the tool "${name}" is left out. ${reason}` })
    }

    const definitions = listed.map((each): McpTool => ({ name: '', ...Object(each) }))
    const missing = (wanted: unknown): string[] =>
      Array.isArray(wanted) ? wanted.filter((name) => !definitions.some((each) => each.name === name)) : []
    for (const name of missing(include)) skip(name, '"include" names it, but the server has no such tool.')
    const [unguarded] = missing(approval)
    if (unguarded !== undefined) {
      // Going on would let the tool that was meant run unapproved.
      throw new ConfigError(
        `${subject} has no tool "${unguarded}", which "approval" names. Use the server's own name, without the prefix.`,
      )
    }

    const made = new Map<string, Tool>()
    const byName = new Map<string, Tool>()
    for (const definition of definitions) {
      const isWanted =
        typeof include === 'function' ? include(definition) : (include?.includes(definition.name) ?? true)
      if (!isWanted) continue
      if (!isForModel(definition)) {
        // Such tools are ordinary on a server that has an app, so only someone who asked for one is told.
        if (Array.isArray(include)) skip(definition.name, "It is only for the server's own app.")
        continue
      }
      try {
        const key = JSON.stringify(definition)
        const tool = known.get(key) ?? (await remoteTool(definition, pool, options))
        if (byName.has(tool.function.name)) throw new Error('An earlier tool in the list has its name.')
        made.set(key, tool)
        byName.set(tool.function.name, tool)
      } catch (error) {
        skip(definition.name, (error as Error).message)
      }
    }
    known = made
    return { tools: [...byName.values()], skipped }
  }

  return (listed, subject) => {
    if (!catalogs.has(listed)) catalogs.set(listed, build(listed, subject))
    return catalogs.get(listed)!
  }
}

function isForModel({ _meta }: McpTool): boolean {
  const visibility = _meta?.ui?.visibility
  return !Array.isArray(visibility) || visibility.includes('model')
}
