import { ConfigError, type JsonSchema } from 'pawl'
import { loosen } from './loose.ts'
import type { Dialect, Node } from './node.ts'
import { restorer, type DropFillers } from './restore.ts'

/** A schema as a provider takes it, and the way back. */
export type RewrittenSchema = {
  schema: JsonSchema
  /** Undoes the rewrite on the model's JSON text. Text that needs no change, or does not parse, comes back as it is. */
  restore(json: string): string
}

/** A strict schema, and what to undo in the values that fit it. */
export interface Tightened {
  schema: Node
  dropFillers?: DropFillers | undefined
}

const cache = new WeakMap<JsonSchema, Record<string, RewrittenSchema>>()

/** Makes each form of a schema, named by `key`, only once. */
export function once<Made extends RewrittenSchema>(schema: JsonSchema, key: string, make: () => Made): Made {
  if (!cache.has(schema)) cache.set(schema, {})
  return (cache.get(schema)![key] ??= make()) as Made
}

/** Rewrites a schema, strictly if `tighten` is given. That is a parameter so that only programs which need it load it. */
export function rewrite(
  schema: JsonSchema,
  dialect: Dialect,
  owner: string,
  tighten?: (loose: Node, dialect: Dialect, wrapped: boolean) => Tightened,
): RewrittenSchema {
  return once(schema, `${dialect} ${tighten ? 'strict' : 'loose'}`, () => {
    try {
      const { schema: loose, wrapped } = loosen(schema, dialect)
      const { schema: wire, dropFillers }: Tightened = tighten?.(loose, dialect, wrapped) ?? { schema: loose }
      // OpenAI refuses a root without `properties`.
      if (dialect === 'openai') wire.properties ??= {}
      return { schema: wire, restore: restorer(wrapped, dropFillers) }
    } catch (cause) {
      const remedy = tighten ? 'Change it, or turn "strict" off' : 'Change it'
      throw new ConfigError(`${owner} cannot be sent to ${dialect}: ${(cause as Error).message}. ${remedy}.`, { cause })
    }
  })
}
