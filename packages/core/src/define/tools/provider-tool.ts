import type { StandardSchemaV1 } from '@standard-schema/spec'
import * as v from 'valibot'
import type { Jsonified } from '../contracts/json.ts'
import { anyObject, checkOptions } from '../contracts/options.ts'
import { defineTool } from './define.ts'
import type { Tool, ToolBody } from './types.ts'

/** A tool that a provider defines. With `execute`, Pawl runs its calls like any others. Without, the provider does. */
export function providerTool<Input = any, Returned = unknown, Context = unknown, const Name extends string = string>(
  options: Omit<ToolBody<Input, Returned, Context>, 'description' | 'strict'> & {
    name: Name
    /** The tool in its provider's own form, such as `{ type: 'web_search' }`. */
    definition: object
    /** Validates and types the call's own fields, such as `{ command }`, for `execute`. No model is shown it. */
    parameters?: StandardSchemaV1<unknown, Input> | undefined
  },
): Tool<Input, Jsonified<Returned>, Context, Input, Name> {
  const isProviders = v.optional(v.never('is for the provider to say: leave it out'))
  const ownParts = v.entriesFromList(
    ['description', 'strict', ...(options?.execute ? [] : ['parameters'])],
    isProviders,
  )
  checkOptions('providerTool()', v.looseObject({ definition: anyObject(), ...ownParts }), options)
  const { definition, parameters = v.looseObject({}), ...rest } = options
  return defineTool({ ...rest, parameters, provider: { ...definition } })
}
