import { parseArguments } from '../contracts/arguments.ts'
import { toOutput } from '../contracts/content.ts'
import { messageOf } from '../contracts/errors.ts'
import { failure, type ToolCallItem, type ToolOutcome } from '../contracts/items.ts'
import { canonicalJson, type Json } from '../contracts/json.ts'
import { copyData } from '../contracts/state.ts'
import type { Tool } from './types.ts'

/** The input that the tool's schema makes of `args`, as the outcome's `output`. */
export async function validateInput(tool: Tool, args: unknown): Promise<ToolOutcome> {
  const checked = await tool['~schemas'].input.validate(args)
  return checked.ok ? { ok: true, output: checked.value } : invalidInput(tool, checked.issues)
}

/** Like `validateInput`, for arguments as a model wrote them. */
export function validateCall(tool: Tool, call: ToolCallItem): ToolOutcome | Promise<ToolOutcome> {
  const parsed = parseArguments(call)
  return parsed.ok ? validateInput(tool, parsed.value) : invalidInput(tool, parsed.issues)
}

/** Like `validateInput`, for arguments that a person has approved. The schema must not change them, as nobody saw the result. */
export async function validateAmendment(tool: Tool, args: unknown): Promise<ToolOutcome> {
  const outcome = await validateInput(tool, copyData(args))
  if (!outcome.ok || canonicalJson(outcome.output) === canonicalJson(args)) return outcome
  const made = canonicalJson(outcome.output).slice(0, 500).toWellFormed()
  return invalidInput(tool, `An amended input must pass the schema unchanged, but it becomes ${made}.`)
}

/** The outcome of a tool that has returned `returned`: validated, then copied as JSON. */
export async function validateOutput(
  tool: Tool,
  returned: unknown,
  convert: (value: unknown) => Json = toOutput,
): Promise<ToolOutcome> {
  const invalid = (issues: string): ToolOutcome =>
    failure('invalid_output', `The output of "${tool.function.name}" is invalid. ${issues}`)
  const checked = (await tool['~schemas'].output?.validate(returned)) ?? { ok: true, value: returned }
  if (!checked.ok) return invalid(checked.issues)
  try {
    return { ok: true, output: convert(checked.value) }
  } catch (error) {
    return invalid(`The call ran, but what it gave is not JSON: ${messageOf(error)}`)
  }
}

function invalidInput(tool: Tool, issues: string): ToolOutcome {
  return failure('invalid_input', `The arguments for "${tool.function.name}" are invalid. ${issues}`)
}
