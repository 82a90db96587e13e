/** What listeners have been sent of a step that is not in the log yet. */
export interface StepWords {
  turnId: string
  path: readonly string[]
  iteration: number
  /** How many entries come before the step. */
  position: number
  agent?: string | undefined
  reasoning: string
  text: string
}

/** The words so far of a run: one `StepWords` for each agent whose model is writing. */
export type Words = {
  /** The run's id in the log. */
  writer: string
  steps: StepWords[]
}

/** A run or a watch, as it waits for its thread to change. A store may ask it from any request: none of this does I/O. */
export interface Subscriber {
  /** `follow` is a watch that does not end with the turn. */
  role: 'run' | 'watch' | 'follow'
  /** How many of the thread's stored entries it has. */
  length(): number
  /** The id of the run that holds the thread, as far as it knows. */
  holder(): string | undefined
  /** Only the run that holds the thread has this. */
  words?(): Words
  /** The store sets this to when it last found that the subscriber lacked no entry. */
  checkedAt?: number
}

/** Why a subscriber has been woken. */
export type Hint = {
  /** The thread may have changed, so its tail must be read. */
  hasEntries: boolean
  /** The thread has fewer entries than the subscriber has read, so it was deleted. */
  hasShrunk?: boolean
  words?: Words | undefined
}

/** How a store tells of other processes' doings. These are hints beside the log: losing one costs time, never a fact. */
export type Live = {
  /** Resolves once there is a hint, or with nothing once `until` has. Meanwhile it keeps a run's words. */
  wait(subscriber: Subscriber, until: Promise<unknown>): Promise<Hint | undefined>
  /** The words that were last kept, as by a run that has died. */
  readWords(): Promise<Words | undefined>
}

/** How a store shares out the queries of a request, where that may make only so many. */
export type Allowance = {
  /** How many times longer than usual to wait between looks at the thread. Nothing, for a follower that should end. */
  slowdown(subscriber: Subscriber): number | undefined
  /** What to add to a lease, and so to the wait for its renewal. */
  extraLeaseMs(): number
  /** Whether there are only enough left to store the work that has begun. The turn then pauses, as at a deadline. */
  isRunningOut(): boolean
}
