import type { Item, RunnerContext, State } from 'pawl'

/** Where the definition of a tool whose results must outlast a summary, as `load_skill`'s do, keeps its `Restore`. */
const restoreKey = /* @__PURE__ */ Symbol.for('pawl.restore')

/** Gives the system messages that stand for those of a tool's results which `shown` lacks. */
type Restore = (shown: readonly Item[], state: State) => Item[]

/** The messages that must open a request which shows only `shown` of its history. */
export function restoredFor({ tools }: RunnerContext, shown: readonly Item[], state: State): Item[] {
  return tools.flatMap((tool) => (Reflect.get(tool.function, restoreKey) as Restore | undefined)?.(shown, state) ?? [])
}

/** `items`, opened by `restored`, some of which it may already have. */
export function withRestored(restored: readonly Item[], items: readonly Item[]): readonly Item[] {
  return restored.length === 0 ? items : [...restored, ...items.filter((item) => !restored.includes(item))]
}
