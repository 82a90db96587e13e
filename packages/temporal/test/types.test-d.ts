import type { Client } from '@temporalio/client'
import type { Agent, Thread } from 'pawl'
import { temporalThreads, turnActivities, type TurnActivities } from 'pawl/temporal'
import { expectTypeOf } from 'vitest'

declare const client: Client
declare const thread: (id: string) => Thread
declare const plain: Agent<string>
declare const needy: Agent<string, { userId: string }>

expectTypeOf(turnActivities(plain, { thread })).toEqualTypeOf<TurnActivities>()
turnActivities(needy, { thread, context: async (threadId) => ({ userId: threadId }) })
// @ts-expect-error The agent's tools need a context.
turnActivities(needy, { thread })
// @ts-expect-error The context has the wrong type.
turnActivities(needy, { thread, context: () => ({ userId: 1 }) })

const report = await temporalThreads<{ total: number }>(client, { taskQueue: 'q' }).run('t', 'Hi')
if (report.status === 'done') expectTypeOf(report.output).toEqualTypeOf<{ total: number }>()
