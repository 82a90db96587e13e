import { checkOptions, ConfigError, costOf, PawlError, StorageError, type Thread } from 'pawl'
import type { Store } from 'pawl/storage'
import * as v from 'valibot'
import type { Prices } from './format.ts'
import { html, linkTo } from './html.ts'
import { listPage } from './list-page.ts'
import { privateHeaders, problemPage, respondWith, type Page } from './page.ts'
import { threadPage, versionOf } from './thread-page.ts'

/** The options of `inspector`. */
export interface InspectorOptions {
  /** Whether this request may read every thread of the store. Anything but `true` is answered with 403. */
  authorize(request: Request): boolean | PromiseLike<boolean>
  /** As for `costOf`. With them, the page shows costs. */
  prices?: Prices | undefined
}

type Readable = Pick<Store, 'thread' | 'list'>

/** A request handler that serves a read-only page of a store's threads. Mount it at any path. */
export function inspector(store: Readable, options: InspectorOptions): (request: Request) => Promise<Response> {
  const storeSchema = v.object({ thread: v.function(), list: v.function() }, 'takes a store that has its index')
  checkOptions('inspector()', storeSchema, store)
  const optionsSchema = v.strictObject({
    authorize: v.function('must be a function that says whether a request may read every thread'),
    prices: v.optional(v.record(v.string(), v.unknown())),
  })
  checkOptions('inspector()', optionsSchema, options ?? {})
  const { prices } = options
  if (prices) checkPrices(prices)

  return async (request) => {
    if (!(await isAuthorized(request, options))) {
      return new Response('You may not inspect these threads.', { status: 403, headers: privateHeaders })
    }
    if (request.method !== 'GET' && request.method !== 'HEAD') {
      const headers = { ...privateHeaders, allow: 'GET, HEAD' }
      return new Response('The inspector only reads.', { status: 405, headers })
    }
    const query = new URL(request.url).searchParams
    const id = query.get('thread')
    try {
      if (id === null) return await respondWith(await listPage(store, query, prices))
      if (query.has('download')) return await download(store.thread(id))
      const [listed] = (await store.list({ id })).threads
      // An id that is copied from a log often brings a space with it.
      if (!listed && id !== id.trim()) {
        return new Response(null, {
          status: 303,
          headers: { ...privateHeaders, location: linkTo({ thread: id.trim() }) },
        })
      }
      if (query.get('has') === versionOf(listed)) return new Response(null, { status: 204, headers: privateHeaders })
      return await respondWith(await threadPage(store, id, listed, query, prices))
    } catch (error) {
      return respondWith(failurePage(error, id))
    }
  }
}

/** Makes a mistake in a price show now, and not on some later page. */
function checkPrices(prices: Prices): void {
  const nothing = {
    inputTokens: 0,
    outputTokens: 0,
    cachedInputTokens: 0,
    cacheWriteTokens: 0,
    reasoningTokens: 0,
    modelCalls: 0,
  }
  costOf(Object.fromEntries(Object.keys(prices).map((model) => [model, nothing])), prices)
}

async function isAuthorized(request: Request, options: InspectorOptions): Promise<boolean> {
  try {
    return (await options.authorize(request)) === true
  } catch (error) {
    console.error("The inspector's authorize() threw, so the request was refused.", error)
    return false
  }
}

/** The entries as a JSON array, one to a line, which `memoryThread` takes once it is parsed. */
async function download(thread: Thread): Promise<Response> {
  const entries = await thread.read()
  const name = thread.id.replace(/[^\w-]+/g, '_').slice(0, 80)
  const headers = {
    ...privateHeaders,
    'content-type': 'application/json; charset=utf-8',
    'content-disposition': `attachment; filename="thread-${name}.json"`,
  }
  return new Response(`[\n${entries.map((entry) => JSON.stringify(entry)).join(',\n')}\n]\n`, { headers })
}

function failurePage(error: unknown, id: string | null): Page {
  if (error instanceof ConfigError) return problemPage(400, 'This cannot be shown', error.message)
  if (error instanceof PawlError && error.code === 'forbidden') return problemPage(403, 'Out of scope', error.message)
  // A damaged thread can still be downloaded, to see what is wrong with it.
  if (id !== null && error instanceof StorageError && error.position !== undefined) {
    const link = html`<a href="${linkTo({ thread: id, download: '' })}">Download its entries</a>`
    return problemPage(500, 'This thread cannot be read', [error.message, ' ', link])
  }
  // A driver's own words may hold a password.
  console.error('The inspector could not read the store.', error)
  return problemPage(500, 'The store could not be read', "The reason is in the server's log.")
}
