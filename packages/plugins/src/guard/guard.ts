import { checkOptions, type AgentPlugin, type Item } from 'pawl'
import * as v from 'valibot'
import { checkAttached } from './attached.ts'
import { checkMessage, type GuardCheck } from './check-text.ts'
import { guardOutput } from './output.ts'

/** The options of `guard`. At least one is needed. */
export interface GuardOptions<Context = unknown> {
  /** Checks each user message, and the strings that are attached to it, before it is stored. */
  input?: GuardCheck<Context> | undefined
  /** Checks each assistant message and its reasoning, of sub-agents too, before it is streamed, traced or stored. */
  output?: GuardCheck<Context> | undefined
}

/** Changes or refuses what users and models say. It does not check the arguments and results of tools. */
export function guard<Context = unknown>(options: GuardOptions<Context>): AgentPlugin<NoInfer<Context>> {
  const schema = v.pipe(
    v.strictObject({ input: v.optional(v.function()), output: v.optional(v.function()) }),
    v.check((given) => Boolean(given.input ?? given.output), 'needs an "input" function, an "output" function or both'),
  )
  checkOptions('guard()', schema, options)
  const { input, output } = options
  return {
    name: 'guard',
    ...(input && { transformInput: guardInput(input) }),
    ...(output && { wrapRunner: guardOutput(output), innermost: true }),
  }
}

function guardInput<Context>(check: GuardCheck<Context>): NonNullable<AgentPlugin<Context>['transformInput']> {
  return async (given, ctx) => {
    const items: Item[] = []
    for (const item of given) {
      if (item.type !== 'message' || item.role !== 'user') {
        items.push(item)
        continue
      }
      const withText = await checkMessage(item, check, ctx)
      const checked = 'blocked' in withText ? withText : await checkAttached(withText, check, ctx)
      if ('blocked' in checked) return checked
      items.push(checked)
    }
    return items
  }
}
