'use client'

import { useRouter } from 'next/navigation'
import { useThread } from 'pawl/react'
import { useEffect, useRef, useState } from 'react'
import type { Message } from '@/lib/agent'
import { Answer } from './answer'
import { Composer } from './composer'
import { Icon } from './icon'
import { Question } from './question'

const suggestions = [
  'Write a document about our launch',
  'Email the notes to team@example.com',
  'What time is it here?',
  'Count to 100',
]

interface Props {
  id: string
  title: string | undefined
  modelNames: string[]
}

/** One chat. `useThread` loads it, follows it in every tab, and gets each message to the server whatever the network does. */
export function Chat({ id, title, modelNames }: Props) {
  const router = useRouter()
  const scroller = useRef<HTMLDivElement>(null)
  const [picked, setPicked] = useState<string>()
  const chat = useThread<Message>({
    id,
    onToolCall({ toolCall: { toolName, toolCallId } }) {
      if (toolName !== 'get_local_time') return
      const output = new Date().toLocaleTimeString('en-US', {
        hour: 'numeric',
        minute: '2-digit',
        timeZoneName: 'long',
      })
      void chat.addToolOutput({ tool: toolName, toolCallId, output })
    },
  })
  const { messages, status, error, isOffline } = chat
  const isBusy = status === 'submitted' || status === 'streaming'
  const lastUsed = messages.findLast(({ role }) => role === 'user')?.metadata?.model
  const model = picked ?? modelNames.find((name) => name === lastUsed) ?? modelNames[0]

  // The first message, from this tab or another, gives the chat its title and its place in the list.
  const hasBegun = messages.some(({ role }) => role === 'assistant')
  useEffect(() => {
    if (hasBegun && !title) router.refresh()
  }, [hasBegun, title, router])

  function send(parts: Message['parts']): void {
    void chat.sendMessage({ parts, metadata: { model } })
    scroller.current?.scrollTo(0, 0)
  }

  return (
    <main>
      <header>
        <button className="quiet" popoverTarget="chats" aria-label="Chats">
          <Icon name="menu" />
        </button>
        <h1>{title ?? 'New chat'}</h1>
      </header>
      <div className="scroller" ref={scroller}>
        <div className="conversation">
          {!chat.isLoading && messages.length === 0 && (
            <div className="welcome">
              <h2>What can I help with?</h2>
              {suggestions.map((text) => (
                <button key={text} onClick={() => send([{ type: 'text', text }])}>
                  {text}
                </button>
              ))}
            </div>
          )}
          {chat.hasOlder && <button onClick={chat.loadOlder}>Show earlier messages</button>}
          <div role="log" aria-label="Conversation">
            {messages.map((message) =>
              message.role === 'user' ? (
                <Question key={message.id} message={message} chat={chat} model={model} canEdit={!isBusy} />
              ) : (
                <Answer key={message.id} message={message} chat={chat} canRegenerate={!isBusy} />
              ),
            )}
          </div>
        </div>
      </div>
      <footer>
        <div className="row" role="status">
          {isOffline ? 'Reconnecting… Nothing is lost.' : error && <span className="error">{error.message}</span>}
          {error && messages.at(-1)?.metadata?.status === 'interrupted' && (
            <button onClick={() => chat.sendMessage()}>Try again</button>
          )}
        </div>
        <Composer refused={chat.refused} onSend={send} onStop={isBusy ? chat.stop : undefined}>
          <select className="quiet" aria-label="Model" value={model} onChange={({ target }) => setPicked(target.value)}>
            {modelNames.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        </Composer>
      </footer>
    </main>
  )
}
