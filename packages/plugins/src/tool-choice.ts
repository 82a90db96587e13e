import type { ToolChoice } from 'pawl'

/** The tools that a step's `toolChoice` names. Hiding one of them would fail the turn. */
export function namedBy(choice: ToolChoice | undefined): readonly string[] {
  if (typeof choice !== 'object') return []
  return 'name' in choice ? [choice.name] : choice.allow
}
