import type { UIMessage } from 'ai'
import { useEffect, useMemo, useSyncExternalStore } from 'react'
import { createSession } from './session.ts'
import type { ThreadMessage, UseThreadHelpers, UseThreadOptions } from './types.ts'

/**
 * A thread of a `uiMessageHandler`, as `useChat` would give it. It loads the history, follows the thread while the tab
 * is visible, carries on a turn that was cut short, and keeps each message until the server has it.
 */
export function useThread<Message extends UIMessage = ThreadMessage>(
  options: UseThreadOptions<Message>,
): UseThreadHelpers<Message> {
  const { api = '/api/chat', id } = options
  if (typeof id !== 'string' || id === '') throw new TypeError('useThread(): "id" must be the id of a thread.')
  const settings = { ...options, api }
  const session = useMemo(() => createSession(settings), [api, id])
  useEffect(() => session.configure(settings))
  useEffect(() => session.open(), [session])
  const snapshot = useSyncExternalStore(session.subscribe, session.snapshot, session.snapshot)
  return { id, ...snapshot, ...session.actions } as unknown as UseThreadHelpers<Message>
}
