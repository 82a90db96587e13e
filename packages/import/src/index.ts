export { fromAnthropic } from './anthropic.ts'
export { fromOpenAI } from './openai.ts'
export { fromUIMessages } from './ui-messages.ts'
