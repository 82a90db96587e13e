import type { Agent, RunOptions, Thread } from 'pawl'
import type { ScopedThreadId } from '../protocol.ts'

/** What a worker runs every turn with. */
export interface WorkerSettings extends Pick<RunOptions, 'leaseMs' | 'onEvent'> {
  agent: Agent
  openThread(job: ScopedThreadId): Promise<Thread>
  /** What gives each caller's context in one run on a thread. */
  contextsOf(threadId: string): Promise<NonNullable<RunOptions['contextFor']>>
  maxAttempts: number
}
