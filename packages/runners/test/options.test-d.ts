import type { Runner } from 'pawl'
import { aiSdk, type AiSdkModel } from 'pawl/ai-sdk'
import { anthropic } from 'pawl/anthropic'
import { chat } from 'pawl/chat'
import { responses } from 'pawl/responses'
import { fallback } from 'pawl/runner-kit'
import { expectTypeOf } from 'vitest'

declare const model: AiSdkModel
const withTools = { model: 'm', tools: [] }

expectTypeOf(chat({ model: 'm', apiKey: process.env.KEY, fetch })).toEqualTypeOf<Runner>()
expectTypeOf(fallback(anthropic({ model: 'm' }), responses({}), aiSdk(model))).toEqualTypeOf<Runner>()

// @ts-expect-error Tools belong to the agent.
chat(withTools)
// @ts-expect-error Tools belong to the agent.
responses(withTools)
// @ts-expect-error Tools belong to the agent.
anthropic(withTools)
// @ts-expect-error Tools belong to the agent.
aiSdk(model, { tools: [] })
// @ts-expect-error A name is not a model.
aiSdk('openai/gpt-5')
// @ts-expect-error It needs a runner.
fallback()
