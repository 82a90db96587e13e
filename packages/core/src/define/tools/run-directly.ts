import { ConfigError, ToolInputValidationError, ToolOutputValidationError } from '../contracts/errors.ts'
import type { Tool, ToolContext } from './types.ts'
import { validateInput, validateOutput } from './validate.ts'

/** `tool.run`: one call outside any turn. `given` replaces parts of a context that otherwise does nothing. */
export async function runDirectly(tool: Tool, args: unknown, given: Partial<ToolContext> = {}): Promise<unknown> {
  if (!tool.execute) throw new ConfigError(`The tool "${tool.function.name}" has no execute, so it cannot be run.`)
  const input = await validateInput(tool, args)
  if (!input.ok) throw new ToolInputValidationError(input.error)
  const id = crypto.randomUUID()
  const ctx: ToolContext = {
    threadId: id,
    turnId: id,
    runId: id,
    toolCallId: id,
    idempotencyKey: id,
    path: [],
    history: [],
    state: {},
    context: undefined,
    setState() {},
    progress() {},
    ...given,
    signal: given.signal ?? new AbortController().signal,
  }
  const outcome = await validateOutput(tool, await tool.execute(input.output, ctx))
  if (!outcome.ok) throw new ToolOutputValidationError(outcome.error)
  return outcome.output
}
