import { memoryThread, type Thread } from 'pawl'
import { checkThread } from 'pawl/testing'

declare const open: (id: string) => Promise<Thread>

await checkThread(memoryThread)
await checkThread((id) => open(id))
// @ts-expect-error An id is a string.
await checkThread((id: number) => open(String(id)))
