import { useEffect, useEffectEvent, useState } from 'react'

const sentences: Record<string, string> = {
  too_large: 'That message is too long. Shorten it, and send it again.',
  inbox_full: 'Too many messages are waiting for an answer. Wait a moment, and send this one again.',
  forbidden: 'This chat is not yours. Start a new one.',
  storage: 'We cannot reach our records just now. Keep this page open, and it will try again.',
  decision: 'This refund had already been decided or withdrawn, so your decision was not used.',
  offline: 'The connection is lost. Keep this page open, and it will catch up by itself.',
}

/** What happened and what to do, for the code of an error. */
export function explain(code: string | undefined): string {
  return sentences[code ?? ''] ?? 'Something went wrong on our side. Nothing is lost, so please try again in a moment.'
}

/** A failed request. Its message is for the reader. */
export class RequestError extends Error {
  code: string
  constructor(code: string, message: string = explain(code)) {
    super(message)
    this.code = code
  }
}

/** The JSON that one of the example's own routes answers with. */
export async function fetchJson<Value>(
  path: string,
  query: Record<string, string>,
  init?: RequestInit,
): Promise<Value> {
  const url = new URL(`${path}?${new URLSearchParams(query)}`, location.origin)
  const { status, text } = await fetch(url, { ...init, signal: AbortSignal.timeout(10_000) })
    .then(async (response) => ({ status: response.status, text: await response.text() }))
    .catch(() => ({ status: 0, text: '' }))
  if (status === 200) return JSON.parse(text)
  if (text.startsWith('{"error"')) throw new RequestError(JSON.parse(text).error.code)
  throw status === 401 || status === 403 ? new RequestError('signed_out', text) : new RequestError('offline')
}

/** Calls `load` every `waitMs`, when the tab or the network comes back, and when `key` changes. Gives its last error. */
export function usePolling(load: () => Promise<void>, waitMs: number, key?: unknown): Error | undefined {
  const [error, setError] = useState<Error>()
  const loadLatest = useEffectEvent(load)

  useEffect(() => {
    let isLoading = false
    async function refresh(): Promise<void> {
      if (isLoading || document.hidden) return
      isLoading = true
      await loadLatest().then(() => setError(undefined), setError)
      isLoading = false
    }
    const listening = new AbortController()
    for (const type of ['focus', 'online', 'visibilitychange']) addEventListener(type, refresh, listening)
    const timer = setInterval(refresh, waitMs)
    void refresh()
    return () => {
      listening.abort()
      clearInterval(timer)
    }
  }, [waitMs, key])
  return error
}
