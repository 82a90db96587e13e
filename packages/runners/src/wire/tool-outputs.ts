// OpenAI's shell and apply_patch take only results of one shape. `execute` may return that, or anything else as text.
import type { ToolResultItem } from 'pawl'
import { isFailure, resultText } from './items.ts'
import { asText, isPayload, type Payload } from './json.ts'

/** What one shell command gave. */
export interface CommandOutput {
  stdout: string
  stderr: string
  outcome: { type: 'exit'; exit_code: number } | { type: 'timeout' }
}

function commandOutput({ stdout, stderr, outcome, ...rest }: Payload): CommandOutput {
  const { type, exitCode, exit_code = exitCode } = outcome ?? rest
  const exit = { type: 'exit', exit_code: Number.isInteger(exit_code) ? exit_code : 0 } as const
  return { stdout: asText(stdout), stderr: asText(stderr), outcome: type === 'timeout' ? { type } : exit }
}

/** A result as the output of each of a shell call's commands. */
export function shellOutput(result: ToolResultItem): CommandOutput[] {
  if (isFailure(result)) {
    return [commandOutput({ stderr: result.error, outcome: { type: result.code, exit_code: 1 } })]
  }
  const { output, note } = isPayload(result.output) ? result.output : ({} as Payload)
  const commands: unknown[] = [output?.output ?? output ?? result.output].flat()
  const isCommand = (each: unknown): each is Payload =>
    isPayload(each) && typeof (each.stdout ?? each.stderr) === 'string'
  if (commands.length === 0 || !commands.every(isCommand)) return [commandOutput({ stdout: resultText(result) })]
  const outputs = commands.map(commandOutput)
  // The core's note says that whoever approved the call changed it.
  if (asText(note)) outputs[0]!.stderr = `${note}\n${outputs[0]!.stderr}`
  return outputs
}

/** A result as the status and output of a patch. One that still waits has not been applied. */
export function patchOutput(result: ToolResultItem): { status: 'completed' | 'failed'; output?: string | undefined } {
  if (!result.ok) return { status: 'failed', output: result.error }
  const given: Payload = isPayload(result.output) ? result.output : {}
  const { status } = given.note ? Object(given.output) : given
  if (status !== 'completed' && status !== 'failed') {
    return { status: 'completed', output: result.output === null ? undefined : resultText(result) }
  }
  return { status, output: given.output === undefined ? undefined : asText(given.output) || resultText(result) }
}
