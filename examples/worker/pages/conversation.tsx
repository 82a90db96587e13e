import { APICallError } from 'ai'
import { useThread, type UseThreadHelpers } from 'pawl/react'
import { useEffect, useRef, useState, type SubmitEvent } from 'react'
import * as v from 'valibot'
import { Messages, type Message } from './messages.tsx'
import { explain } from './requests.ts'

const suggestion = 'Refund $40 for order A-17'
// The server limits a request's size too. This saves uploading a message only to have it refused.
const maxMessageLength = 4000

/** One chat. `useThread` loads it, follows it, and gets each message to the server whatever the network does. */
export function Conversation({ id }: { id: string }) {
  const chat = useThread<Message>({ api: '/agent', id })
  const { messages, status, refused, isOffline } = chat
  const box = useRef<HTMLInputElement>(null)
  const [draft, setDraft] = useState('')
  const [isTooLong, setIsTooLong] = useState(false)
  const scrollToEnd = useScrollToEnd()

  // A message that the server would not take goes back into the box.
  useEffect(() => {
    const text = refused?.parts.find((part) => part.type === 'text')?.text
    if (text) setDraft((typed) => `${text} ${typed}`.trim())
  }, [refused])

  function submit(event: SubmitEvent): void {
    event.preventDefault()
    const text = draft.trim()
    if (text.length > maxMessageLength) return setIsTooLong(true)
    setDraft('')
    if (text) void chat.sendMessage({ text })
    scrollToEnd()
  }

  function edit(text: string): void {
    setDraft(text)
    setIsTooLong(false)
    if (refused) chat.clearError()
  }

  /** Each of these buttons goes once it is pressed, and would take the focus with it. */
  function press(action: () => Promise<void>): void {
    box.current?.focus()
    void action()
  }

  const problem = isTooLong ? { text: explain('too_large') } : problemOf(chat)
  const isBusy = status === 'submitted' || status === 'streaming'
  return (
    <>
      <main>
        {!chat.isLoading && messages.length === 0 && (
          <div id="welcome">
            <h2>How can we help?</h2>
            <p>Ask for a refund. It waits for a manager’s approval, even if you chat on, reload or close this page.</p>
            <button onClick={() => press(() => chat.sendMessage({ text: suggestion }))}>{suggestion}</button>
          </div>
        )}
        {chat.hasOlder && <button onClick={chat.loadOlder}>Show earlier messages</button>}
        <div className="stack" role="log" aria-label="Conversation">
          <Messages messages={messages} unsent={chat.unsent} queued={chat.queued} />
        </div>
      </main>
      <footer>
        <div className="row">
          <p id="notice" role="status">
            {problem ? <span className="error">{problem.text}</span> : isBusy && 'Working…'}
          </p>
          {problem?.canCarryOn && <button onClick={() => press(chat.sendMessage)}>Carry on</button>}
          {isBusy && !isOffline && <button onClick={() => press(chat.stop)}>Stop</button>}
        </div>
        <form className="row" onSubmit={submit}>
          <input
            ref={box}
            aria-label="Message"
            placeholder="Write a message"
            autoComplete="off"
            autoFocus
            value={draft}
            onChange={({ target }) => edit(target.value)}
          />
          <button className="primary">Send</button>
        </form>
      </footer>
    </>
  )
}

function problemOf({
  error,
  isOffline,
  messages,
}: UseThreadHelpers<Message>): { text: string; canCarryOn?: boolean } | undefined {
  if (isOffline) return { text: explain('offline') }
  if (APICallError.isInstance(error)) {
    // Pawl's own refusals have a code. The others come from signing in, and say what to do.
    return { text: v.is(v.object({ code: v.string() }), error.data) ? explain(error.data.code) : error.message }
  }
  if (!error) return undefined
  if (messages.at(-1)?.metadata?.reason === 'no_progress') {
    return { text: 'The assistant kept being interrupted, and gave up on this answer. Send a new message to go on.' }
  }
  return {
    text: 'The assistant could not finish its answer. Press Carry on: nothing will be done twice.',
    canCarryOn: true,
  }
}

/** Keeps the end of the page in view as it grows, unless the reader has scrolled up. Gives a function that goes there. */
function useScrollToEnd(): () => void {
  const isAtEnd = useRef(true)
  const page = document.documentElement

  useEffect(() => {
    const follow = (): void => void (isAtEnd.current && scrollTo(0, page.scrollHeight))
    const listening = new AbortController()
    let lastY = scrollY
    function onScroll(): void {
      // The page may have grown again by the time that a scroll down is reported.
      isAtEnd.current = innerHeight + scrollY >= page.scrollHeight - 40 || (isAtEnd.current && scrollY >= lastY)
      lastY = scrollY
    }
    addEventListener('scroll', onScroll, listening)
    addEventListener('resize', follow, listening)
    const growth = new ResizeObserver(follow)
    growth.observe(document.body)
    return () => {
      listening.abort()
      growth.disconnect()
    }
  }, [])

  return () => {
    isAtEnd.current = true
    scrollTo(0, page.scrollHeight)
  }
}
