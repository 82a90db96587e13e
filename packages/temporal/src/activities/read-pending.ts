import { PawlError, readThread, type PendingRequest } from 'pawl'
import { fitsPayload, maxPayloadBytes } from '../payload.ts'
import type { ScopedThreadId } from '../protocol.ts'
import { finalFailure, isPassing } from './failures.ts'
import type { WorkerSettings } from './worker-settings.ts'

/** A thread's open requests, if the scope reaches it. */
export async function readPending({ openThread }: WorkerSettings, thread: ScopedThreadId): Promise<PendingRequest[]> {
  try {
    const { pending } = await readThread(await openThread(thread), { last: 1 })
    if (fitsPayload(pending)) return pending
    const message = `The thread's requests are over ${maxPayloadBytes} bytes. Get them with readThread().`
    throw Object.assign(new PawlError(message), { code: 'too_large' })
  } catch (error) {
    throw error instanceof PawlError && !isPassing(error) ? await finalFailure(error) : error
  }
}
