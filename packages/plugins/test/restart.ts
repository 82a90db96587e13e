import { memoryThread, type Thread } from 'pawl'

/** A thread as another process would find it: nothing but its JSON. */
export async function reloaded(thread: Thread): Promise<Thread> {
  return memoryThread(JSON.parse(JSON.stringify(await thread.read())))
}
