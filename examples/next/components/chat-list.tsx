import Link from 'next/link'
import { Icon } from './icon'

interface Props {
  chats: { id: string; title: string }[]
  currentId: string
  olderCursor: string | undefined
}

/** The user's chats: a drawer on a phone, and a sidebar on a wide screen. */
export function ChatList({ chats, currentId, olderCursor }: Props) {
  return (
    <nav id="chats" aria-label="Chats" popover="auto">
      <b>Pawl chat</b>
      <a className="button" href="/">
        <Icon name="plus" /> New chat
      </a>
      <ul>
        {chats.map(({ id, title }) => (
          <li key={id}>
            <Link href={`/chat/${id}`} aria-current={id === currentId && 'page'} prefetch={false}>
              {title}
            </Link>
          </li>
        ))}
        {olderCursor && (
          <li>
            <Link href={{ query: { older: olderCursor } }}>Older chats…</Link>
          </li>
        )}
      </ul>
      <a href="/inspect" target="_blank">
        Inspector
      </a>
    </nav>
  )
}
