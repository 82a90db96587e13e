export { turnActivities, type TurnActivitiesOptions } from './activities.ts'
export { temporalThreads, type TemporalThreads, type TemporalThreadsOptions } from './client.ts'
export type { TurnReport } from './protocol.ts'
