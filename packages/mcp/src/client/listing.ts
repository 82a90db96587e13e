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
const invalidParams = -32602
const wholeList = 'pawl/tools'

// By transport, so that any number of plugins can share a client.
const watches = new WeakMap<object, Watch>()

type Page = Awaited<ReturnType<McpClient['listTools']>>

/** A server's whole list of tools. */
export interface Listing {
  tools: unknown[]
  /** How long the server says that the list stays fresh, if it does. */
  ttlMs: number | undefined
}

/** Reads every page of the list. */
export async function listTools(client: McpClient): Promise<Listing> {
  const pages = [await readPage(client, {})]
  for (let cursor; typeof (cursor = pages.at(-1)!.nextCursor) === 'string';) {
    if (pages.length === maxPages) throw new RangeError(`its list of tools has not ended after ${maxPages} pages`)
    const page = cursor ? await readPage(client, { cursor }) : await pageAtEmptyCursor(client, pages)
    if (!page) break
    pages.push(page)
  }
  const ttls = pages.flatMap(({ ttlMs }) => (typeof ttlMs === 'number' ? ttlMs : []))
  return { tools: pages.flatMap(({ tools }) => tools), ttlMs: ttls.length > 0 ? Math.min(...ttls) : undefined }
}

/** Reads one page of the list. */
export function readPage(client: McpClient, params: { cursor?: string }): Promise<Page> {
  const full = official(client)
  return full ? uncheckedPage(full, params) : client.listTools(params)
}

/**
 * By the specification, an empty string is a cursor like any other. Some servers mean "no more pages" by it, and when
 * it is sent back they refuse it or repeat a page.
 */
async function pageAtEmptyCursor(client: McpClient, earlier: Page[]): Promise<Page | undefined> {
  try {
    const page = await readPage(client, { cursor: '' })
    const listed = JSON.stringify(page.tools)
    return [earlier[0]!, earlier.at(-1)!].some(({ tools }) => JSON.stringify(tools) === listed) ? undefined : page
  } catch (error) {
    if (Object(error).code === invalidParams) return undefined
    throw error
  }
}

/** The official client's own `listTools` refuses the whole list if one tool is malformed. */
async function uncheckedPage(client: OfficialClient, params: object): Promise<Page> {
  const watch = watchOf(client)
  if (!client.getServerCapabilities()?.tools) return { tools: [] }
  const tools = v.array(v.unknown())
  const _meta = v.optional(v.object({ [wholeList]: v.optional(tools) }))
  const pageSchema = v.object({ tools, nextCursor: v.nullish(v.string()), ttlMs: v.optional(v.unknown()), _meta })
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
