import type { Agent } from '../../define/agent/agent.ts'
import { parseModelAnswer, type Validation } from '../../define/contracts/arguments.ts'
import { OutputError } from '../../define/contracts/errors.ts'
import { assistantTexts } from '../../define/contracts/items.ts'
import type { Frame } from '../state/types.ts'
import { textOf } from '../state/views.ts'

/** The agent's output, from its last step: the text, or what the `output` schema makes of it. */
export async function readOutput(agent: Agent, frame: Frame): Promise<Validation> {
  const { output } = agent['~config']
  if (!output) return { ok: true, value: textOf(frame) }
  // Messages before the last are commentary.
  const parsed = parseModelAnswer(assistantTexts(frame.steps.at(-1)?.items ?? []).at(-1) ?? '')
  return parsed.ok ? output.validate(parsed.value) : parsed
}

/** What the model is told about an output that does not fit. */
export function repairPrompt(issues: string): string {
  return `Your answer does not fit the required schema. ${issues}\nAnswer again, with the JSON alone.`
}

/** The error for an output that does not fit. */
export function outputError(issues: string): OutputError {
  return new OutputError(`The model's answer does not fit the agent's output schema. ${issues}`)
}
