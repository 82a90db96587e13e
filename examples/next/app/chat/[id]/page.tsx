import { notFound } from 'next/navigation'
import { ConfigError } from 'pawl'
import type { Store } from 'pawl/storage'
import { Chat } from '@/components/chat'
import { ChatList } from '@/components/chat-list'
import { currentUser } from '@/lib/auth'
import { database } from '@/lib/database'
import { modelNames } from '@/lib/models'

interface Props {
  params: Promise<{ id: string }>
  searchParams: Promise<{ older?: string | string[] }>
}

export default async function ChatPage({ params, searchParams }: Props) {
  const [{ id }, { older }, user] = await Promise.all([params, searchParams, currentUser()])
  if (!user || !/^[\w-]{1,64}$/.test(id)) notFound()
  const store = database().store.scope({ user })
  // This chat may be on another page of the list.
  const [{ threads, cursor }, current] = await Promise.all([listFrom(store, [older].flat()[0]), store.list({ id })])
  const chats = threads.map((thread) => ({ id: thread.id, title: thread.labels.title ?? 'New chat' }))

  return (
    <>
      <ChatList chats={chats} currentId={id} olderCursor={cursor} />
      <Chat key={id} id={id} title={current.threads[0]?.labels.title} modelNames={modelNames} />
    </>
  )
}

/** Anybody can edit the address, so a cursor that the store refuses gives the latest chats. */
async function listFrom(store: Store, cursor: string | undefined) {
  return store.list({ cursor }).catch((error) => (error instanceof ConfigError ? store.list() : Promise.reject(error)))
}
