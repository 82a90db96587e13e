import type { ThreadMessage } from 'pawl/react'
import { Fragment } from 'react'
import type { supportAgent } from '../../refund/agent.ts'
import { RefundCard } from './refund-card.tsx'

/** A message of the support chat. */
export type Message = ThreadMessage<ReturnType<typeof supportAgent>>

interface Props {
  messages: Message[]
  unsent: string[]
  queued: string[]
}

/** The conversation. Billing's part in it shows as the refunds that it made, each once, where it was asked for. */
export function Messages({ messages, unsent, queued }: Props) {
  const billingCalls = messages.flatMap(({ parts }) => parts.filter((part) => part.type === 'data-subagent'))
  // A refund may end many messages after the one that asked for it.
  const latest = new Map(billingCalls.map(({ data }) => [data.toolCallId, data]))
  const first = new Map(billingCalls.toReversed().map((part) => [part.data.toolCallId, part]))

  return messages.map(({ id, role, parts, metadata }) => (
    <Fragment key={id}>
      {parts.map((part, index) => {
        if (part.type === 'text' && part.text) {
          // A screen reader waits for a busy element to be whole, rather than read it out at each word.
          return (
            <p
              key={index}
              className={unsent.includes(id) ? 'user unsent' : role}
              aria-busy={metadata?.status === 'running'}
            >
              {part.text}
            </p>
          )
        }
        if (part.type !== 'data-subagent' || first.get(part.data.toolCallId) !== part) return null
        const outcome = latest.get(part.data.toolCallId) ?? part.data
        // Billing has asked again for a refund that has its card already.
        if (outcome.code === 'pending') return null
        const isAtWork = metadata?.status === 'running' || metadata?.status === 'interrupted'
        return (
          <RefundCard
            key={index}
            input={part.data.input}
            outcome={outcome}
            meanwhile={isAtWork ? 'running' : 'waiting'}
          >
            {!isAtWork && !outcome.code && !outcome.output && (
              <p>A manager will look at this. You can keep chatting.</p>
            )}
          </RefundCard>
        )
      })}
      {queued.includes(id) && <small className="mark">Waiting for its turn</small>}
      {metadata?.reason === 'cancelled' && <small className="mark">Stopped.</small>}
    </Fragment>
  ))
}
