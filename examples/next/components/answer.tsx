import type { UseThreadHelpers } from 'pawl/react'
import type { Message } from '@/lib/agent'
import { Icon } from './icon'

type Part = Message['parts'][number]
type Chat = UseThreadHelpers<Message>

/** The assistant's message: its words, and a card for each tool that it used. */
export function Answer({ message, chat, canRegenerate }: { message: Message; chat: Chat; canRegenerate: boolean }) {
  const { id, parts, metadata } = message
  const isRunning = metadata?.status === 'running'

  function show(part: Part, key: number) {
    switch (part.type) {
      case 'text':
        return <p key={key}>{part.text}</p>
      case 'tool-write_document':
        return <Document key={key} part={part} parts={parts} isRunning={isRunning} />
      case 'tool-send_email':
        return <Email key={key} part={part} chat={chat} />
      case 'tool-get_local_time':
        return (
          <span key={key} className="chip">
            <Icon name="clock" /> Asked your browser for the time
          </span>
        )
      default:
        return null
    }
  }

  // A screen reader waits for a busy element to be whole, rather than read it out at each word.
  return (
    <article className="assistant" aria-busy={isRunning}>
      {parts.map(show)}
      <div className="row actions">
        {metadata?.reason === 'cancelled' && <small>Stopped.</small>}
        {canRegenerate && (
          <button className="quiet" onClick={() => chat.regenerate({ messageId: id })}>
            Regenerate
          </button>
        )}
      </div>
    </article>
  )
}

interface DocumentProps {
  part: Extract<Part, { type: 'tool-write_document' }>
  parts: Part[]
  isRunning: boolean
}

/** Until the call has its output, the document is what its sub-agent has written so far. */
function Document({ part: { toolCallId, input, output }, parts, isRunning }: DocumentProps) {
  const written = parts.flatMap(
    (part) => (part.type === 'data-subagent' && part.data.path.includes(toolCallId) && part.data.text) || [],
  )
  return (
    <section className="card" aria-label="Document">
      <header>
        <Icon name="document" />
        <h2>{input?.title}</h2>
        {output === undefined && <small>{isRunning ? 'Writing…' : 'Unfinished'}</small>}
      </header>
      <p>{output ?? written.join('')}</p>
    </section>
  )
}

const emailStates: Record<Extract<Part, { type: 'tool-send_email' }>['state'], string> = {
  'input-streaming': 'Writing…',
  'input-available': 'One moment…',
  'approval-requested': 'Needs your approval',
  'approval-responded': 'One moment…',
  'output-available': 'Sent',
  'output-denied': 'Not sent',
  'output-error': 'Not sent',
}

function Email({ part, chat }: { part: Extract<Part, { type: 'tool-send_email' }>; chat: Chat }) {
  const { state, input, approval } = part
  if (part.state === 'output-error' && part.resultProviderMetadata?.pawl?.code === 'pending') {
    return (
      <span className="chip">
        <Icon name="mail" /> Asked for above
      </span>
    )
  }
  return (
    <section className="card" aria-label="Email">
      <header>
        <Icon name="mail" />
        <h2>{input?.subject}</h2>
        <small className={state === 'output-available' ? 'good' : ''}>{emailStates[state]}</small>
      </header>
      <p>
        <small>To {input?.to}</small>
        <br />
        {input?.body}
      </p>
      {state === 'approval-requested' && (
        <div className="row">
          <button className="primary" onClick={() => chat.addToolApprovalResponse({ id: approval.id, approved: true })}>
            Approve
          </button>
          <button onClick={() => chat.addToolApprovalResponse({ id: approval.id, approved: false })}>Deny</button>
        </div>
      )}
    </section>
  )
}
