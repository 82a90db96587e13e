export type { ThreadMessage, UseThreadHelpers, UseThreadOptions } from './types.ts'
export { useThread } from './use-thread.ts'
