import { convertFileListToFileUIParts, type FileUIPart } from 'ai'
import { useEffect, useRef, useState, type KeyboardEvent, type ReactNode, type SubmitEvent } from 'react'
import type { Message } from '@/lib/agent'
import { Icon } from './icon'

// Files travel inside the message, as base64, and a request may have 4 MiB.
const maxFileBytes = 2_500_000

interface Props {
  /** A message that the server would not take, which goes back into the box. */
  refused: Message | undefined
  onSend(parts: Message['parts']): void
  onStop: (() => void) | undefined
  children: ReactNode
}

/** What a message says, without its files. */
export function textIn({ parts }: Message): string {
  return parts.map((part) => (part.type === 'text' ? part.text : '')).join('')
}

/** Enter sends, unless it is with Shift or ends a word in an input method. */
export function submitOnEnter(event: KeyboardEvent<HTMLTextAreaElement>): void {
  if (event.key !== 'Enter' || event.shiftKey || event.nativeEvent.isComposing) return
  event.preventDefault()
  event.currentTarget.form?.requestSubmit()
}

/** The box in which a message is written, with its attachments. */
export function Composer({ refused, onSend, onStop, children }: Props) {
  const box = useRef<HTMLTextAreaElement>(null)
  const picker = useRef<HTMLInputElement>(null)
  const [text, setText] = useState('')
  const [files, setFiles] = useState<FileUIPart[]>([])
  const [isTooLarge, setIsTooLarge] = useState(false)

  useEffect(() => {
    if (!refused) return
    setText((typed) => `${textIn(refused)} ${typed}`.trim())
    setFiles((picked) => [...refused.parts.filter((part) => part.type === 'file'), ...picked])
  }, [refused])

  async function attach(input: HTMLInputElement): Promise<void> {
    const held = files.reduce((bytes, { url }) => bytes + url.length * 0.75, 0)
    const fits = [...(input.files ?? [])].reduce((bytes, { size }) => bytes + size, held) <= maxFileBytes
    setIsTooLarge(!fits)
    const added = fits ? await convertFileListToFileUIParts(input.files ?? undefined) : []
    setFiles((picked) => [...picked, ...added])
    input.value = ''
  }

  const isEmpty = !text.trim() && files.length === 0
  function submit(event: SubmitEvent): void {
    event.preventDefault()
    if (isEmpty) return
    onSend(text.trim() ? [...files, { type: 'text', text: text.trim() }] : files)
    setText('')
    setFiles([])
    setIsTooLarge(false)
    box.current?.focus()
  }

  function stop(): void {
    onStop?.()
    box.current?.focus()
  }

  return (
    <form className="composer" onSubmit={submit}>
      {isTooLarge && (
        <small className="error" role="alert">
          A message’s files may have 2.5 MB in all. Choose smaller ones.
        </small>
      )}
      {files.length > 0 && (
        <div className="row">
          {files.map((file, index) => (
            <button
              key={index}
              type="button"
              aria-label={`Remove ${file.filename}`}
              onClick={() => setFiles(files.toSpliced(index, 1))}
            >
              {file.filename} <Icon name="close" />
            </button>
          ))}
        </div>
      )}
      <textarea
        ref={box}
        aria-label="Message"
        placeholder="Write a message"
        rows={1}
        autoFocus
        value={text}
        onChange={({ target }) => setText(target.value)}
        onKeyDown={submitOnEnter}
      />
      <div className="row">
        <input
          ref={picker}
          type="file"
          accept="image/*,application/pdf"
          multiple
          hidden
          onChange={({ target }) => attach(target)}
        />
        <button type="button" className="round" aria-label="Attach files" onClick={() => picker.current?.click()}>
          <Icon name="plus" />
        </button>
        {children}
        {onStop && (
          <button type="button" className="round" aria-label="Stop" onClick={stop}>
            <Icon name="stop" />
          </button>
        )}
        <button className="round primary" aria-label="Send" disabled={isEmpty}>
          <Icon name="send" />
        </button>
      </div>
    </form>
  )
}
