import * as v from 'valibot'
import { once } from '../contracts/once.ts'
import { anyObject, callback, checkOptions, refuseSynonyms, wholeNumber, type Synonyms } from '../contracts/options.ts'
import { pluginSchema } from './plugin.ts'

/** Checks the settings that an agent and `dynamicParams` have in common. */
export function modelSettings(): v.ObjectEntries {
  return {
    instructions: v.optional(v.string()),
    tools: v.optional(v.array(v.unknown())),
    model: v.optional(v.string()),
    temperature: v.optional(v.number()),
    reasoningEffort: v.optional(v.picklist(['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max'])),
    maxOutputTokens: v.optional(wholeNumber(1)),
  }
}

const optionsSchema = once(() => {
  const stopCondition = v.pipe(
    v.strictObject({ type: v.string(), check: callback() }),
    v.check(({ type, check }) => type === 'no_tool_calls' || !!check, 'needs a check function'),
  )
  const allowance = v.optional(wholeNumber(0))
  return v.strictObject({
    ...modelSettings(),
    runner: v.function(),
    name: v.optional(v.pipe(v.string(), v.nonEmpty('must not be empty'))),
    plugins: v.optional(v.array(pluginSchema())),
    initialState: v.optional(anyObject()),
    output: v.optional(v.unknown()),
    stopConditions: v.optional(v.array(stopCondition)),
    dynamicParams: callback(),
    toolConcurrency: v.optional(wholeNumber(1)),
    budget: v.optional(v.strictObject({ tokens: allowance, modelCalls: allowance, check: callback() })),
    maxToolIterations: v.optional(wholeNumber(1)),
  })
})

const synonyms: Synonyms = {
  provider: 'runner',
  llm: 'runner',
  system: 'instructions',
  systemPrompt: 'instructions',
  maxSteps: 'maxToolIterations',
  maxTurns: 'maxToolIterations',
  maxIterations: 'maxToolIterations',
  maxTokens: 'maxOutputTokens',
  stopWhen: 'stopConditions',
  prepareStep: 'dynamicParams',
  outputType: 'output',
  outputSchema: 'output',
  middleware: 'plugins',
}

/** Throws a `ConfigError` unless these are options of `createAgent`. */
export function checkAgentOptions(options: unknown): void {
  refuseSynonyms('createAgent()', options, synonyms)
  checkOptions('createAgent()', optionsSchema(), options)
}

/** Checks that a value is an agent. */
export const agentSchema = once(() =>
  v.custom((agent) => '~config' in Object(agent), 'must be an agent from createAgent()'),
)
