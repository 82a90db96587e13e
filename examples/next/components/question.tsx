import type { UseThreadHelpers } from 'pawl/react'
import { useState, type SubmitEvent } from 'react'
import type { Message } from '@/lib/agent'
import { submitOnEnter, textIn } from './composer'
import { Icon } from './icon'

interface Props {
  message: Message
  chat: UseThreadHelpers<Message>
  model: string | undefined
  canEdit: boolean
}

/** A message of the user's. Editing it replaces it and all that came after. */
export function Question({ message, chat, model, canEdit }: Props) {
  const [edited, setEdited] = useState<string>()
  const files = message.parts.filter((part) => part.type === 'file')
  const text = textIn(message)

  function save(event: SubmitEvent): void {
    event.preventDefault()
    if (edited?.trim())
      void chat.sendMessage({ messageId: message.id, text: edited.trim(), files, metadata: { model } })
    setEdited(undefined)
  }

  return (
    <article className="user">
      {files.map(({ url, filename }, index) =>
        url.startsWith('data:image/') ? (
          <img key={index} src={url} alt={filename ?? 'An attached image'} />
        ) : (
          <span key={index} className="chip">
            <Icon name="document" /> {filename}
          </span>
        ),
      )}
      {edited === undefined ? (
        <>
          {text && <p>{text}</p>}
          <div className="row actions">
            {chat.unsent.includes(message.id) && <small>Sending…</small>}
            {chat.queued.includes(message.id) && <small>Waiting for its turn</small>}
            {canEdit && (
              <button className="quiet" onClick={() => setEdited(text)}>
                Edit
              </button>
            )}
          </div>
        </>
      ) : (
        <form className="composer" onSubmit={save}>
          <textarea
            aria-label="Edited text"
            autoFocus
            value={edited}
            onChange={({ target }) => setEdited(target.value)}
            onKeyDown={submitOnEnter}
          />
          <div className="row">
            <button className="primary">Save</button>
            <button type="button" onClick={() => setEdited(undefined)}>
              Cancel
            </button>
          </div>
        </form>
      )}
    </article>
  )
}
