export { fromAnthropic } from './anthropic.ts'
export type { StoredMessages } from './conversation.ts'
export { fromOpenAI } from './openai.ts'
export { fromUIMessages } from './ui-messages.ts'
