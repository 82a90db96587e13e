import type { ToolErrorCode, ToolResultItem } from 'pawl'

const toolFailures: Record<ToolErrorCode, string> = {
  unknown_tool: 'There is no such tool.',
  invalid_input: 'The arguments were invalid.',
  invalid_output: 'The output was invalid.',
  failed: 'The tool failed.',
  timeout: 'The tool timed out. It may still have taken effect.',
  denied: 'The call was denied.',
  expired: 'The request for approval expired.',
  cancelled: 'The call was cancelled.',
  outcome_unknown: 'The tool was interrupted. It may have taken effect.',
  pending: 'This repeats a call that was already waiting, so it was not made.',
}

/** A result as a client may know it. */
export type ShownResult = ToolResultItem & { denialReason?: string | undefined }

/** The result without what was written for the model alone, and may quote an exception or an inner call. */
export function withoutDetail(result: ToolResultItem): ShownResult {
  if (!result.ok) return { ...result, reason: undefined, error: toolFailures[result.code] }
  // Beside a program's `result`, code mode gives its logs, and notes on the calls that failed.
  const isFromProgram = result.toolName === 'run_code' && 'result' in Object(result.output)
  return isFromProgram ? { ...result, output: { result: Object(result.output).result } } : result
}

/** The result with nothing left but whether the call succeeded. */
export function withoutContent(result: ToolResultItem): ShownResult {
  const bare = { ...result, amendedInput: undefined }
  return bare.ok ? { ...bare, output: null } : withoutDetail(bare)
}
