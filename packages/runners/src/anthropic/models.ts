// What is known about Claude's models by name. A model that these miss costs one refused request: see recovery/.

/** The version in a model's name, such as 4.5 for `claude-sonnet-4-5-20250929` and 3.7 for `claude-3-7-sonnet`. */
function versionOf(model: string): number {
  const [, major, minor = 0] = /claude-(?:[a-z]+-)?(\d)(?:[-.](\d))?(?!\d)/.exec(model) ?? []
  return Number(`${major}.${minor}`)
}

/** Whether a model always thinks, and so refuses a forced tool. */
export function alwaysThinks(model: string): boolean {
  return /fable|mythos/.test(model) ? versionOf(model) >= 5.1 : /opus|sonnet/.test(model) && versionOf(model) >= 5.5
}

/** Whether a model thinks only within a budget of tokens, and not by a level of effort. */
export function thinksByBudget(model: string): boolean {
  return versionOf(model) < 4.6
}

/** Whether a model ties its thinking to what came before. Those up to version 4 want it back whatever has changed. */
export function bindsThinking(model: string): boolean {
  return !(versionOf(model) < 5)
}

/** Whether a model takes tools that stay hidden until a result refers to them. */
export function defersTools(model: string): boolean {
  return versionOf(model) >= 4.5 && !model.includes('haiku')
}

/** Whether a model puts its words between calls in thinking blocks, which are empty unless it is asked to show them. */
export function writesUpdates(model: string): boolean {
  return alwaysThinks(model) || (model.includes('fable') && versionOf(model) === 5)
}
