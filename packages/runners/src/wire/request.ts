import type { Item, JsonSchema, RunnerContext } from 'pawl'
import { warnOfSetting } from './attempts.ts'
import { digest } from './digest.ts'
import { textOf } from './items.ts'
import { wireJson } from './json.ts'

/** Instructions that also ask for a typed answer. */
export function askingForJson(instructions: string, schema: JsonSchema): string {
  const request = `Give your final answer as JSON alone, in a form that fits this JSON Schema: ${wireJson(schema)}`
  return instructions ? `${instructions}\n\n${request}` : request
}

/** The request with its typed output asked for in words. The core checks the answer either way. */
export function withSchemaInPrompt(context: RunnerContext): RunnerContext {
  const { outputSchema, ...params } = context.params
  if (!outputSchema) return context
  warnOfSetting(context, 'outputSchema', 'asked for in the prompt')
  return { ...context, params, instructions: askingForJson(context.instructions, outputSchema) }
}

/** Whether the model may call one of the agent's tools. */
export function canCallTools({ tools, providerTools, params }: RunnerContext): boolean {
  return (tools.length > 0 || !!providerTools?.some(({ hosted }) => !hosted)) && params.toolChoice !== 'none'
}

/** The texts of the instructions and of any system messages that open the history, and the rest of the history. */
export function splitSystem({ instructions, items }: RunnerContext): { system: string[]; history: readonly Item[] } {
  const texts = [instructions]
  for (const item of items) {
    if (item.type !== 'message' || item.role !== 'system') break
    texts.push(textOf(item.content))
  }
  return { system: texts.filter(Boolean), history: texts.length > 1 ? items.slice(texts.length - 1) : items }
}

/** About the shortest opening of a prompt that OpenAI caches. */
const cachedCharacters = 4096

/** Sends requests that begin alike to one prompt cache, whichever threads they belong to. */
export function promptCacheKey({ instructions, tools, threadId }: RunnerContext): string | undefined {
  // A request that is made by hand, outside any thread, is rarely made again.
  return threadId && `pawl-${digest(`${tools[0]?.function.name} ${instructions.slice(0, cachedCharacters)}`)}`
}

/** Warns that a choice which forces a call was sent in a weaker form. The core enforces any other choice itself. */
export function warnOfChoice(context: RunnerContext, sent: string): void {
  const { toolChoice } = context.params
  const isForced = toolChoice === 'required' || (typeof toolChoice === 'object' && 'name' in toolChoice)
  if (isForced) warnOfSetting(context, 'toolChoice', `sent as "${sent}"`)
}

/** Whether a model is Claude, which caches a prompt only if it is asked to. */
export function isClaude(model: string): boolean {
  return /anthropic|claude/i.test(model)
}
