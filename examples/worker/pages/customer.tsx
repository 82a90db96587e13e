import { useSyncExternalStore } from 'react'
import { createRoot } from 'react-dom/client'
import { ChatList } from './chat-list.tsx'
import { Conversation } from './conversation.tsx'

/** The address holds the chat's id and the server holds the rest, so a reload loses nothing. */
function chatInAddress(): string {
  const id = new URLSearchParams(location.hash.slice(1)).get('chat')
  if (id && id.length <= 200) return id
  history.replaceState(null, '', `#chat=${crypto.randomUUID()}`)
  return chatInAddress()
}

function onAddressChange(notify: () => void): () => void {
  addEventListener('hashchange', notify)
  return () => removeEventListener('hashchange', notify)
}

function Customer() {
  const id = useSyncExternalStore(onAddressChange, chatInAddress)
  return (
    <>
      <header>
        <h1>Support</h1>
        <button popoverTarget="chats">Chats</button>
        <a className="button" href="#">
          New chat
        </a>
      </header>
      <ChatList currentId={id} />
      <Conversation key={id} id={id} />
    </>
  )
}

createRoot(document.body).render(<Customer />)
