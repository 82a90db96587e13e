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
  pending: 'The call goes on in the background.',
}

/** A result as a client may know it. */
export type ShownResult = ToolResultItem & { denialReason?: string | undefined }

/** The result without its error's own text, which was written for the model and may quote an exception. */
export function withoutDetail(result: ToolResultItem): ShownResult {
  return result.ok ? result : { ...result, reason: undefined, error: toolFailures[result.code] }
}

/** The result with nothing left but whether the call succeeded. */
export function withoutContent(result: ToolResultItem): ShownResult {
  const bare = { ...result, amendedInput: undefined }
  return bare.ok ? { ...bare, output: null } : withoutDetail(bare)
}
