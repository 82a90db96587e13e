export { fromAnthropic } from './anthropic.ts'
export type { StoredMessages } from './file.ts'
export { fromOpenAI } from './openai.ts'
export { fromUIMessages } from './ui-messages.ts'
