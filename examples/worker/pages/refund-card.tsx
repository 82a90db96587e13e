import type { ReactNode, Ref } from 'react'
import * as v from 'valibot'

/** What has become of a refund's call. It has an `output` once it is paid, and a `code` if it has failed. */
export interface Outcome {
  output?: unknown
  code?: string | undefined
  editedArgs?: unknown
  reason?: string | undefined
}

const money = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD', maximumFractionDigits: 6 })

/** An amount, such as "$15.50". */
export const formatDollars = (amount: number): string => money.format(amount)

/** A model wrote a refund's arguments, so they may be anything. */
export const refundSchema = v.object({ orderId: v.string(), dollars: v.number() })

interface Look {
  label: string
  tone?: string
  note?: string
}

const failed: Look = { label: 'Failed', tone: 'bad' }
const unconfirmed: Look = {
  label: 'Unconfirmed',
  tone: 'asking',
  note: 'It may have been paid. Please do not ask again.',
}

/** How each state reads. The states that follow `paid` are the codes of a failed call. */
const looks: Record<string, Look> = {
  waiting: { label: 'Needs approval', tone: 'asking' },
  sending: { label: 'Sending…' },
  running: { label: 'In progress' },
  paid: { label: 'Paid', tone: 'good' },
  denied: { label: 'Denied', tone: 'bad' },
  cancelled: { label: 'Cancelled', note: 'Nothing was paid.' },
  expired: { label: 'Expired', note: 'Nothing was paid.' },
  outcome_unknown: unconfirmed,
  timeout: unconfirmed,
}

interface Props {
  input: unknown
  outcome: Outcome
  /** How it stands until it has an outcome. */
  meanwhile: 'waiting' | 'sending' | 'running'
  children?: ReactNode
  ref?: Ref<HTMLElement>
}

/** One refund, on either page. */
export function RefundCard({ input, outcome: { output, code, editedArgs, reason }, meanwhile, children, ref }: Props) {
  const { label, tone = '', note } = looks[code ?? (output ? 'paid' : meanwhile)] ?? failed
  const asked = v.is(refundSchema, input) ? input : undefined
  const corrected = v.is(refundSchema, editedArgs) ? editedArgs : undefined
  const refund = corrected ?? asked
  const title = refund ? `Refund ${formatDollars(refund.dollars)}` : 'Refund'

  return (
    <article ref={ref} className={`card ${tone}`} aria-label={title} tabIndex={-1}>
      <header>
        <h2>{title}</h2>
        <span className="badge">{label}</span>
      </header>
      <ul className="details">
        {refund && <li>Order {refund.orderId}</li>}
        {corrected && asked && <li>Corrected from {formatDollars(asked.dollars)}</li>}
        {v.is(v.object({ receipt: v.string() }), output) && <li>Receipt {output.receipt}</li>}
        {reason && <li>Reason: {reason}</li>}
        {note && <li>{note}</li>}
      </ul>
      {children}
    </article>
  )
}
