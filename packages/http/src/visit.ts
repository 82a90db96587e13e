import type { Agent, Thread } from 'pawl'
import type { Audience } from './audience.ts'
import type { Failure } from './failures.ts'
import type { Writes } from './on-message.ts'
import type { CommonOptions } from './options.ts'
import type { Protocol } from './protocol.ts'
import type { ThreadReader } from './record.ts'

/** One request, once the app has let it use a thread. */
export interface Visit {
  protocol: Protocol
  agent: Agent
  options: CommonOptions
  request: Request
  /** The thread as the app gave it. */
  thread: Thread
  /** Who sends the request. The app is asked at most once. */
  caller(): Promise<string | undefined>
  reader: ThreadReader
  writes: Writes
  audience: Audience
  /** Logs an error if it is the server's, and says what the client may know. */
  report(error: unknown): Failure
}
