import type { ThreadRow } from 'pawl/storage'
import { useState } from 'react'
import { createRoot } from 'react-dom/client'
import { Approval, type Request } from './approval.tsx'
import { fetchJson, usePolling } from './requests.ts'

/** The requests of all customers that wait for a manager, oldest first. */
async function fetchWaiting(): Promise<Request[]> {
  const threads: ThreadRow[] = []
  let cursor: string | undefined
  do {
    const page: { threads: ThreadRow[]; cursor?: string } = await fetchJson(
      '/manager/waiting',
      cursor ? { cursor } : {},
    )
    threads.push(...page.threads)
    cursor = page.cursor
  } while (cursor)
  return threads
    .toReversed()
    .flatMap(({ id, labels, pending }) =>
      pending.map((request) => ({ ...request, threadId: id, customer: labels.customer })),
    )
}

function Manager() {
  // A decided request stays on the page, to show its outcome and keep the others still.
  const [seen, setSeen] = useState(new Map<string, Request>())
  const [waiting, setWaiting] = useState<Set<string>>()
  const [decisionCount, setDecisionCount] = useState(0)

  async function load(): Promise<void> {
    const requests = await fetchWaiting()
    setSeen((earlier) => new Map([...earlier, ...requests.map((request) => [request.id, request] as const)]))
    setWaiting(new Set(requests.map(({ id }) => id)))
  }
  const error = usePolling(load, 2000, decisionCount)

  return (
    <>
      <header>
        <h1>Manager</h1>
        <a className="button" href="/manager/inspect">
          All chats
        </a>
      </header>
      <main className="stack" aria-live="polite">
        {waiting && (
          <h2>{waiting.size === 1 ? '1 refund is waiting' : `${waiting.size || 'No'} refunds are waiting`}</h2>
        )}
        {[...seen.values()].map((request) => (
          <Approval
            key={request.id}
            request={request}
            isWaiting={!!waiting?.has(request.id)}
            onDecided={() => setDecisionCount((count) => count + 1)}
          />
        ))}
      </main>
      <footer>
        <p id="notice" role="status">
          {error && <span className="error">{error.message}</span>}
        </p>
      </footer>
    </>
  )
}

createRoot(document.body).render(<Manager />)
