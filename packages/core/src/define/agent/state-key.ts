import type { StandardSchemaV1 } from '@standard-schema/spec'
import * as v from 'valibot'
import { ConfigError } from '../contracts/errors.ts'
import { checkOptions } from '../contracts/options.ts'
import { copyData, isPlainData, type State } from '../contracts/state.ts'
import { isStandard } from '../schema/compile.ts'
import { describeIssues } from '../schema/issues.ts'
import type { StepContext } from './plugin.ts'

/** One key of a thread's state, with its type. */
export interface StateKey<Value> {
  /** A copy of the value, which is the initial one until something has been set. */
  get(ctx: { readonly state: State }): Value
  /**
   * Sets the value, and throws if it does not fit the schema. A function is given the current value, and again
   * later, so that parallel calls lose no update. It must have no effects.
   */
  set(ctx: Pick<StepContext, 'state' | 'setState'>, next: Value | ((current: Value) => Value)): void
}

/** A typed key of the state that `ctx.state` and `ctx.setState` reach. Its values must be JSON. */
export function stateKey<Value>(
  key: string,
  schema: StandardSchemaV1<unknown, Value>,
  initial: NoInfer<Value>,
): StateKey<Value> {
  const owner = `The state key "${key}"`
  checkOptions('stateKey()', v.string('must be the name of a key'), key)
  checkOptions(owner, v.custom(isStandard, 'needs a Standard Schema (Valibot, Zod, ArkType)'), schema)

  function validate(value: unknown): StandardSchemaV1.Result<Value> {
    const verdict = schema['~standard'].validate(value)
    if (verdict instanceof Promise) throw new ConfigError(`${owner} needs a schema with no async checks.`)
    return verdict
  }

  function checked(value: Value): Value {
    const verdict = validate(value)
    if (verdict.issues) throw new ConfigError(`${owner} cannot take this value. ${describeIssues(verdict.issues)}`)
    if (isPlainData(verdict.value)) return verdict.value
    throw new ConfigError(
      `${owner} is stored as JSON, so it cannot hold a Date, a Map, Infinity or the like. Use plain data.`,
    )
  }

  const start = checked(initial)

  function get({ state }: { state: State }): Value {
    if (!Object.hasOwn(state, key)) return copyData(start)
    // The thread holds `undefined` as `null`.
    return (state[key] === null && validate(null).issues ? undefined : state[key]) as Value
  }

  return {
    get,
    set(ctx, next) {
      if (typeof next !== 'function') return ctx.setState({ [key]: checked(next) })
      const update = (state: State): object => ({ [key]: checked((next as (current: Value) => Value)(get({ state }))) })
      // In a tool the update is applied later, when a throw could no longer reach the caller.
      update(ctx.state)
      ctx.setState(update)
    },
  }
}
