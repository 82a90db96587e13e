export { checkRunner, type CheckRunnerOptions, type RunnerReport } from './check-runner/check-runner.ts'
export { checkThread } from './check-thread/check-thread.ts'
export { mockRunner, type MockResponse, type MockRunner, type MockToolCall } from './mock-runner.ts'
