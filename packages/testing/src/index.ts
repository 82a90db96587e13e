export { checkDeploy, type CheckDeployOptions, type DeployReport } from './check-deploy/check-deploy.ts'
export { checkRunner, type CheckRunnerOptions, type RunnerReport } from './check-runner/check-runner.ts'
export { checkThread } from './check-thread/check-thread.ts'
export { crashSweep, type CrashSweepOptions } from './crash-sweep/crash-sweep.ts'
export type { CrashPoint } from './crash-sweep/doomed-thread.ts'
export {
  mockRunner,
  type MockResponse,
  type MockRunner,
  type MockRunnerOptions,
  type MockToolCall,
} from './mock-runner.ts'
export { replayRunner, type ReplayOptions } from './replay/replay-runner.ts'
