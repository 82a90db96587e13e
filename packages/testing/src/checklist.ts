/** Named checks, each of which throws to fail. */
export type Checklist = Record<string, () => Promise<void>>

/** Runs every check in turn, then rejects with one error that lists each failure. Its `cause` is the first. */
export async function runChecklist(owner: string, checks: Checklist): Promise<void> {
  const failures: { name: string; error: unknown }[] = []
  for (const [name, check] of Object.entries(checks)) await check().catch((error) => failures.push({ name, error }))
  if (failures.length === 0) return
  const lines = failures.map(({ name, error }) => `- ${name}: ${error instanceof Error ? error.message : show(error)}`)
  const summary = `${owner}: ${failures.length} of ${Object.keys(checks).length} checks failed.`
  throw new Error([summary, ...lines].join('\n'), { cause: failures[0]?.error })
}

/** Fails the check that is running unless `condition` holds. */
export function ensure(condition: unknown, fault: string): asserts condition {
  if (!condition) throw new Error(fault)
}

/** A value as short text for a failure's message. */
export function show(value: unknown): string {
  const text = JSON.stringify(value) ?? String(value)
  return text.length > 160 ? `${text.slice(0, 160)}...` : text
}
