import * as v from 'valibot'
import type { McpClient } from './types.ts'

/** What is known of one session's list of tools. */
interface Watch {
  /** Replaced whenever the list may have changed. */
  revision: object
  subscription?: Promise<unknown>
  /** How many requests for a page are under way. */
  listings: number
}

const maxPages = 1000
const wholeList = 'pawl/tools'

// By transport, so that any number of plugins can share a client.
const watches = new WeakMap<object, Watch>()

/** Reads every page of the list. The client's own `listTools` refuses the whole of it if one tool is malformed. */
export async function listTools(client: McpClient): Promise<unknown[]> {
  if (!client.getServerCapabilities()?.tools) return []
  const watch = watchOf(client)
  const tools = v.array(v.unknown())
  const _meta = v.optional(v.object({ [wholeList]: v.optional(tools) }))
  const pageSchema = v.object({ tools, nextCursor: v.nullish(v.string()), _meta })
  const pages: unknown[][] = []
  let cursor: string | null | undefined
  do {
    if (pages.length === maxPages) throw new RangeError(`its list of tools has not ended after ${maxPages} pages`)
    watch.listings++
    const page = (await client
      .request({ method: 'tools/list', params: cursor ? { cursor } : {} }, pageSchema)
      .finally(() => watch.listings--)) as v.InferOutput<typeof pageSchema>
    pages.push(page._meta?.[wholeList] ?? page.tools)
    cursor = page.nextCursor
  } while (cursor)
  return pages.flat()
}

/** A value that stays the same until the server says that its tools have changed, or the session is another. */
export async function revisionOf(client: McpClient): Promise<object> {
  const watch = watchOf(client)
  // From the 2026 protocol on, a server tells only those who subscribe.
  if (client.getProtocolEra() === 'modern' && client.getServerCapabilities()?.tools?.listChanged) {
    const lapse = (): unknown => Object.assign(watch, { revision: {}, subscription: undefined })
    watch.subscription ??= client
      .listen({ toolsListChanged: true })
      .then(({ closed }) => void closed.then(lapse), lapse)
    await watch.subscription
  }
  return watch.revision
}

/** Listens on the transport, because a client has one handler for each notification and the app may be using it. */
function watchOf(client: McpClient): Watch {
  const { transport } = client
  if (!transport) throw new TypeError('the connection has closed')
  const known = watches.get(transport)
  if (known) return known
  const watch: Watch = { revision: {}, listings: 0 }
  const deliver = transport.onmessage?.bind(transport)
  transport.onmessage = (message, extra) => {
    if (message.method === 'notifications/tools/list_changed') watch.revision = {}
    const isPage = watch.listings > 0 && Array.isArray(message.result?.tools) && client.getProtocolEra() === 'modern'
    deliver?.(isPage ? { ...message, result: setMalformedAside(message.result) } : message, extra)
  }
  watches.set(transport, watch)
  return watch
}

/** On the 2026 protocol the client checks a page even when given another schema, so the whole list travels beside it. */
function setMalformedAside(page: { tools: unknown[]; _meta?: object }): object {
  const wellFormed = v.object({
    name: v.string(),
    description: v.optional(v.string()),
    inputSchema: v.object({ type: v.literal('object') }),
    outputSchema: v.optional(v.object({})),
  })
  const tools = page.tools.filter((tool) => v.is(wellFormed, tool))
  return tools.length === page.tools.length
    ? page
    : { ...page, tools, _meta: { ...page._meta, [wholeList]: page.tools } }
}
