import type { RunnerContext, RunnerResult } from 'pawl'
import { scriptedModel } from '../refund/scripted-model.ts'

/** The scripted model at a real one's pace, a word at a time. */
export async function typingModel(context: RunnerContext): Promise<RunnerResult> {
  let text = ''
  const result = await scriptedModel({ ...context, emit: (event) => void ('delta' in event && (text += event.delta)) })
  await wait(300)
  for (const delta of text.split(/(?<= )/)) {
    context.emit({ type: 'text.delta', delta })
    await wait(40)
    context.signal.throwIfAborted()
  }
  return result
}

function wait(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms))
}
