export { turnActivities, type TurnActivitiesOptions } from './activities.ts'
export { temporalThreads, type TemporalThreads, type TemporalThreadsOptions } from './client.ts'
export type { TurnActivities, TurnReport } from './protocol.ts'
