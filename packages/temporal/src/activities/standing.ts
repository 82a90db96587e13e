import { readThread, type Thread } from 'pawl'
import type { Standing } from '../protocol.ts'

/** Reads what a thread is waiting for. */
export async function readStanding(thread: Thread): Promise<Standing> {
  const { pending, dueAt = null } = await readThread(thread, { last: 1 })
  return { pending, dueAt }
}
