export type { ThreadMessage, ThreadMetadata, UseThreadHelpers, UseThreadOptions } from './types.ts'
export { useThread } from './use-thread.ts'
