import { notFound } from 'next/navigation'
import { Chat } from '@/components/chat'
import { ChatList } from '@/components/chat-list'
import { currentUser } from '@/lib/auth'
import { database } from '@/lib/database'
import { modelNames } from '@/lib/models'

interface Props {
  params: Promise<{ id: string }>
  searchParams: Promise<{ older?: string }>
}

export default async function ChatPage({ params, searchParams }: Props) {
  const [{ id }, { older }, user] = await Promise.all([params, searchParams, currentUser()])
  if (!user || !/^[\w-]{1,64}$/.test(id)) notFound()
  const { threads, cursor } = await database().store.scope({ user }).list({ cursor: older })
  const chats = threads.map((thread) => ({ id: thread.id, title: thread.labels.title ?? 'New chat' }))

  return (
    <>
      <ChatList chats={chats} currentId={id} olderCursor={cursor} />
      <Chat key={id} id={id} title={chats.find((chat) => chat.id === id)?.title} modelNames={modelNames} />
    </>
  )
}
