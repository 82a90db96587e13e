export type { ThreadMessage, ThreadMetadata, UseThreadHelpers } from './types.ts'
export { useThread } from './use-thread.ts'
