import type { PendingRequest } from 'pawl'
import { useRef, useState, type SubmitEvent } from 'react'
import * as v from 'valibot'
import type { ManagerDecision } from '../manager.ts'
import { formatDollars, RefundCard, refundSchema, type Outcome } from './refund-card.tsx'
import { fetchJson, RequestError, usePolling } from './requests.ts'

/** A refund that waits, or did, and whose it is. */
export type Request = PendingRequest & { threadId: string; customer: string | undefined }

/** Gives nothing for an amount that could be misread. A number field would not do: it takes "40,50" for 4050. */
function parseDollars(text: string): number | undefined {
  const digits = /^\$?([1-9]\d{0,2}(?:,\d{3}){1,2}|\d{1,9})(\.\d\d?)?$/.exec(text.trim())?.[0]
  return Number(digits?.replace(/[$,]/g, '')) || undefined
}

/** One refund's card, with the forms that decide it. */
export function Approval({
  request,
  isWaiting,
  onDecided,
}: {
  request: Request
  isWaiting: boolean
  onDecided(): void
}) {
  const asked = v.parse(refundSchema, request.input)
  const card = useRef<HTMLElement>(null)
  const [amount, setAmount] = useState(asked.dollars.toFixed(2))
  const [reason, setReason] = useState('')
  const [check, setCheck] = useState<'unclear' | 'higher'>()
  const [decision, setDecision] = useState<ManagerDecision>()
  const [isSent, setIsSent] = useState(false)
  const [refusal, setRefusal] = useState<RequestError>()
  const [outcome, setOutcome] = useState<Outcome & { by?: string }>({})

  // A decision is sent until the server has it, which is safe as it names its request. Then its outcome is awaited.
  async function advance(): Promise<void> {
    const thread = request.threadId
    if (decision && !isSent) {
      const init = { method: 'PUT', body: JSON.stringify(decision) }
      await fetchJson('/manager/decision', { thread, request: request.id }, init).catch((error: RequestError) => {
        if (error.code !== 'decision') throw error
        setRefusal(error)
      })
      setIsSent(true)
      onDecided()
    }
    if ((decision || !isWaiting) && !outcome.code && !outcome.output) {
      setOutcome(await fetchJson('/manager/outcome', { thread, call: request.toolCallId }))
    }
  }
  const error = usePolling(advance, 1000, decision)

  function decide(made: ManagerDecision): void {
    setDecision(made)
    // The forms go, and would take the focus with them.
    card.current?.focus()
  }

  function approve(dollars: number): void {
    decide({ type: 'approve', corrected: dollars === asked.dollars ? undefined : { ...asked, dollars } })
  }

  const dollars = parseDollars(amount)
  function submitAmount(event: SubmitEvent): void {
    event.preventDefault()
    if (!dollars) setCheck('unclear')
    else if (dollars > asked.dollars) setCheck('higher')
    else approve(dollars)
  }

  function submitReason(event: SubmitEvent): void {
    event.preventDefault()
    decide({ type: 'deny', reason: reason.trim() || undefined })
  }

  const isOpen = isWaiting && !decision
  const wasOutrun = decision?.type === 'deny' && outcome.code === 'denied' && outcome.reason !== decision.reason
  return (
    <RefundCard
      ref={card}
      input={asked}
      outcome={outcome}
      meanwhile={isOpen ? 'waiting' : decision && !isSent ? 'sending' : 'running'}
    >
      <p>
        Asked by {request.customer} ·{' '}
        <a href={`/manager/inspect?${new URLSearchParams({ thread: request.threadId })}`}>Inspect</a>
      </p>
      {/* Each decision has a form of its own, so that Enter does what its field is for. */}
      {isOpen && (
        <>
          <form className="row" onSubmit={submitAmount}>
            <label>
              Amount in dollars
              <input
                inputMode="decimal"
                autoComplete="off"
                value={amount}
                onChange={({ target }) => {
                  setAmount(target.value)
                  setCheck(undefined)
                }}
              />
            </label>
            <button className="primary">Approve</button>
          </form>
          {check === 'unclear' && (
            <p className="error">Write an amount above zero, with a point before any cents: 40.50.</p>
          )}
          {check === 'higher' && dollars && (
            <div className="row confirm" role="alert">
              <p>That is more than the {formatDollars(asked.dollars)} that the customer asked for.</p>
              <button onClick={() => approve(dollars)}>Pay {formatDollars(dollars)}</button>
            </div>
          )}
          <form className="row" onSubmit={submitReason}>
            <label>
              Reason for customer
              <input
                autoComplete="off"
                maxLength={200}
                value={reason}
                onChange={({ target }) => setReason(target.value)}
              />
            </label>
            <button>Deny</button>
          </form>
        </>
      )}
      {refusal && <p>{refusal.message}</p>}
      {wasOutrun && <p>{outcome.by} had already denied this refund, so your reason was not used.</p>}
      {/* A lost connection is for the page's own notice to tell. */}
      {error instanceof RequestError && error.code !== 'offline' && <p className="error">{error.message}</p>}
    </RefundCard>
  )
}
