import type { Thread } from 'pawl'

/** How a store tells of other processes' doings. */
export type Live = NonNullable<Thread['append']['live']>

/** A run or a watch, as it waits for news. */
export type Waiter = Parameters<Live['wait']>[0]

/** What a waiter is woken for. */
export type News = NonNullable<Awaited<ReturnType<Live['wait']>>>

/** The words so far of a run. */
export type Words = NonNullable<News['words']>
