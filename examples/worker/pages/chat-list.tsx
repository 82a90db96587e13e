import { useState } from 'react'
import { fetchJson, usePolling } from './requests.ts'

interface ChatPage {
  chats: { id: string; title: string; updatedAt: number; isWaiting: boolean }[]
  cursor?: string | undefined
}

const time = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric', hour: 'numeric', minute: '2-digit' })

/** The customer's chats: a drawer on a phone, and a sidebar on a wide screen. */
export function ChatList({ currentId }: { currentId: string }) {
  const [pageCount, setPageCount] = useState(1)
  const [list, setList] = useState<ChatPage>({ chats: [] })

  async function load(): Promise<void> {
    let all: ChatPage = await fetchJson('/chats', {})
    for (let count = 1; count < pageCount && all.cursor; count++) {
      const page: ChatPage = await fetchJson('/chats', { cursor: all.cursor })
      all = { ...page, chats: [...all.chats, ...page.chats] }
    }
    setList(all)
  }
  usePolling(load, 3000, pageCount)

  return (
    <nav id="chats" aria-labelledby="chats-title" popover="auto">
      <h2 id="chats-title">Your chats</h2>
      <ul onClick={({ currentTarget }) => currentTarget.parentElement?.togglePopover(false)}>
        {list.chats.map(({ id, title, updatedAt, isWaiting }) => (
          <li key={id}>
            <a href={`#${new URLSearchParams({ chat: id })}`} aria-current={id === currentId && 'page'}>
              <span>{title}</span>
              <small>
                {time.format(updatedAt)}
                {isWaiting && <b> · Waiting</b>}
              </small>
            </a>
          </li>
        ))}
      </ul>
      {list.cursor && <button onClick={() => setPageCount(pageCount + 1)}>Show older</button>}
      <a href="/manager/" target="_blank">
        Manager’s page
      </a>
    </nav>
  )
}
