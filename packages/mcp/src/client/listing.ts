import * as v from 'valibot'
import { official, type McpClient, type OfficialClient } from './types.ts'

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

type Page = Awaited<ReturnType<McpClient['listTools']>>

/** Reads every page of the list. */
export async function listTools(client: McpClient): Promise<unknown[]> {
  const full = official(client)
  const pages: unknown[][] = []
  let cursor: Page['nextCursor']
  do {
    if (pages.length === maxPages) throw new RangeError(`its list of tools has not ended after ${maxPages} pages`)
    const params = cursor ? { cursor } : {}
    const page: Page = await (full ? uncheckedPage(full, params) : client.listTools(params))
    pages.push(page.tools)
    cursor = page.nextCursor
  } while (cursor)
  return pages.flat()
}

/** The official client's own `listTools` refuses the whole list if one tool is malformed. */
async function uncheckedPage(client: OfficialClient, params: object): Promise<Page> {
  const watch = watchOf(client)
  if (!client.getServerCapabilities()?.tools) return { tools: [] }
  const tools = v.array(v.unknown())
  const _meta = v.optional(v.object({ [wholeList]: v.optional(tools) }))
  const pageSchema = v.object({ tools, nextCursor: v.nullish(v.string()), _meta })
  watch.listings++
  const page = (await client
    .request({ method: 'tools/list', params }, pageSchema)
    .finally(() => watch.listings--)) as v.InferOutput<typeof pageSchema>
  return { ...page, tools: page._meta?.[wholeList] ?? page.tools }
}

/** A value that stays the same until the server says that its tools have changed, or the session is another. */
export async function revisionOf(given: McpClient): Promise<object> {
  const client = official(given)
  if (!client) return given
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
function watchOf(client: OfficialClient): Watch {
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
