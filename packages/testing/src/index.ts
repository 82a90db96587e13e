export { mockRunner, type MockResponse, type MockRunner, type MockToolCall } from './mock-runner.ts'
