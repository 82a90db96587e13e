import * as v from 'valibot'
import type { Jsonified } from '../contracts/json.ts'
import { anyObject, checkOptions } from '../contracts/options.ts'
import { defineTool } from './define.ts'
import type { Tool, ToolBody } from './types.ts'

/** The options of `providerTool`. `execute` gets the call's own fields, such as `{ command }` or `{ operation }`. */
export interface ProviderToolOptions<Input = any, Returned = unknown, Context = unknown> extends Omit<
  ToolBody<Input, Returned, Context>,
  'description' | 'strict'
> {
  /** The tool in its provider's own form, such as `{ type: 'web_search' }`. */
  definition: object
}

/** A tool that a provider defines. With `execute`, Pawl runs its calls like any others. Without, the provider does. */
export function providerTool<Input = any, Returned = unknown, Context = unknown>(
  options: ProviderToolOptions<Input, Returned, Context>,
): Tool<Input, Jsonified<Returned>, Context, Input> {
  const isProviders = v.optional(v.never('is for the provider to say: leave it out'))
  const ownParts = v.entriesFromList(['description', 'parameters', 'strict'], isProviders)
  checkOptions('providerTool()', v.looseObject({ definition: anyObject(), ...ownParts }), options)
  const { definition, ...rest } = options
  return defineTool({ ...rest, parameters: v.looseObject({}), provider: { ...definition } })
}
