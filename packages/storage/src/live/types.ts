import type { Thread } from 'pawl'

/** How a store tells of other processes' doings. */
export type Live = NonNullable<Thread['append']['live']>

/** A run or a watch, as it waits for its thread to change. */
export type Subscriber = Parameters<Live['wait']>[0]

/** What a subscriber is woken for. */
export type Hint = NonNullable<Awaited<ReturnType<Live['wait']>>>

/** The words so far of a run. */
export type Words = NonNullable<Hint['words']>

/** What a run asks of a store whose queries are limited. */
export type ThreadAllowance = NonNullable<Thread['~allowance']>
