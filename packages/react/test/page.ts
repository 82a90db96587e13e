import { uiMessageHandler } from 'pawl/http'
import { useThread } from 'pawl/react'
import { createElement, StrictMode } from 'react'
import { create } from 'react-test-renderer'
import { expect, onTestFinished, vi } from 'vitest'
import { shop } from '../../http/test/shop.ts'

// The renderer needs no DOM, and warns of its age unless it is told that there is none.
Object.assign(globalThis, { IS_REACT_NATIVE_TEST_ENVIRONMENT: true })

/** A browser's storage. */
export function memoryStorage() {
  const items = new Map<string, string>()
  return {
    get length() {
      return items.size
    },
    key: (index: number) => [...items.keys()][index] ?? null,
    getItem: (key: string) => items.get(key) ?? null,
    setItem: (key: string, value: string) => void items.set(key, value),
    removeItem: (key: string) => void items.delete(key),
  }
}

/** Moves the fake clock on until a check passes. */
export async function until(check: () => unknown, longestMs = 30_000) {
  for (let ms = 0; ; ms += 20) {
    try {
      return await check()
    } catch (error) {
      if (ms > longestMs) throw error
    }
    await vi.advanceTimersByTimeAsync(20)
    // React renders in a task of its own, which the fake clock leaves alone.
    await new Promise(setImmediate)
  }
}

/** Lets some time pass. */
export async function pass(ms: number) {
  const end = Date.now() + ms
  await until(() => expect(Date.now()).toBeGreaterThanOrEqual(end), ms * 2)
}

/** A handler, and a browser in which to open tabs on it. */
export function createSite(options = {}, app = shop()) {
  const handler = uiMessageHandler(app.agent, { thread: app.thread, canDecide: () => true, onError() {}, ...options })
  const storage = memoryStorage()
  const network = { isDown: false, posts: [] as any[], connections: new Set<AbortController>() }

  /** Breaks every open connection. */
  function cut() {
    for (const connection of network.connections) connection.abort(new TypeError('network error'))
  }

  function openTab(own: object = {}, useHook = useThread) {
    let isKilled = false
    async function fetch(url: string, init: RequestInit) {
      if (isKilled) return new Promise<never>(() => {})
      if (network.isDown) throw new TypeError('Failed to fetch')
      if (init.body) network.posts.push(JSON.parse(String(init.body)))
      const connection = new AbortController()
      const signal = AbortSignal.any([connection.signal, ...(init.signal ? [init.signal] : [])])
      const response = await handler(new Request(new URL(url, 'http://localhost'), { ...init, signal }))
      const { readable, writable } = new TransformStream()
      network.connections.add(connection)
      void Promise.allSettled([response.body!.pipeTo(writable, { signal })]).then(() =>
        network.connections.delete(connection),
      )
      return new Response(readable, response)
    }

    let latest: any
    const renders: string[][] = []
    const repeatedIds: string[] = []
    function Page(props: object) {
      latest = useHook({ id: 't', fetch, storage, ...own, ...props } as never)
      renders.push(linesOf(latest.messages))
      const ids: string[] = latest.messages.map(({ id }: any) => id)
      repeatedIds.push(...ids.filter((id, at) => ids.indexOf(id) !== at))
      return null
    }
    const element = (props = {}) => createElement(StrictMode, null, createElement(Page, props))
    const root = create(element())
    /** Ends the page at once, as closing its tab does. */
    function kill() {
      isKilled = true
      root.unmount()
    }
    onTestFinished(kill)
    const parts = (): any[] => latest.messages.flatMap((message: any) => message.parts)
    return {
      get chat() {
        return latest
      },
      renders,
      repeatedIds,
      parts,
      kill,
      /** Goes to a page with no chat, without a reload. */
      leave: () => root.unmount(),
      lines: () => linesOf(latest.messages),
      show: (props: object) => root.update(element(props)),
      asked: () => parts().flatMap(({ state, approval }) => (state === 'approval-requested' ? approval.id : [])),
    }
  }

  async function loadTab(own: object = {}) {
    const tab = openTab(own)
    await until(() => expect(tab.chat.isLoading).toBe(false))
    return tab
  }

  const history = async (id = 't') =>
    (await (await handler(new Request(`http://localhost/?threadId=${id}`))).json()).messages

  /** Waits until each tab is at rest, and shows just what a reload would. */
  async function expectSettled(tabs: ReturnType<typeof openTab>[], lines: string[]) {
    for (const tab of tabs) {
      await until(async () => {
        expect([tab.chat.status, tab.lines()]).toEqual(['ready', lines])
        expect(tab.chat.messages).toEqual(await history())
      })
    }
  }

  return { ...app, storage, network, cut, openTab, loadTab, history, expectSettled }
}

/** The texts of messages, one for each. */
export function linesOf(messages: any[]): string[] {
  return messages.flatMap(
    ({ parts }) => parts.map(({ type, text }: any) => (type === 'text' ? text : '')).join('') || [],
  )
}

/** A model that says "Re TEXT: 1 2 3…", a word every 100 ms. A message that is a tool's name calls that tool. */
export function typist(words = 20) {
  let calls = 0
  const runner = vi.fn(async ({ items, tools, emit, signal }: any) => {
    const { content } = items.at(-1)
    if (tools.some((each: any) => each.function.name === content)) {
      return {
        items: [
          {
            type: 'tool_call',
            id: `c${++calls}`,
            name: content,
            arguments: content === 'refund' ? '{"dollars":40}' : '{}',
          },
        ],
      }
    }
    const pieces = [
      `Re ${typeof content === 'string' ? content : 'it'}:`,
      ...Array.from({ length: words }, (_, at) => ` ${at + 1}`),
    ]
    for (const delta of pieces) {
      signal.throwIfAborted()
      emit({ type: 'text.delta', delta })
      await new Promise((done) => setTimeout(done, 100))
    }
    return { items: [{ type: 'message', role: 'assistant', content: pieces.join('') }] }
  })
  const answerTo = (text: string) => `Re ${text}:${Array.from({ length: words }, (_, at) => ` ${at + 1}`).join('')}`
  return { runner, answerTo }
}
