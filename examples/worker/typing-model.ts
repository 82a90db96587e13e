import type { Item, RunnerContext, RunnerResult } from 'pawl'
import { scriptedModel } from '../refund/scripted-model.ts'

/** The scripted model at a real one's pace, a word at a time. */
export async function typingModel(context: RunnerContext): Promise<RunnerResult> {
  const words: string[] = []
  const result = await scriptedModel({
    ...context,
    emit(event) {
      if (event.type === 'text.delta') words.push(...event.delta.split(/(?<= )/))
    },
  })
  await wait(300)
  for (const delta of words) {
    context.emit({ type: 'text.delta', delta })
    await wait(40)
    context.signal.throwIfAborted()
  }
  const usage = { inputTokens: tokensIn(context.items), outputTokens: tokensIn(result.items) }
  return { ...result, model: 'scripted', usage }
}

/** A script uses no tokens. This estimate, of four characters to a token, gives the inspector something to show. */
function tokensIn(items: readonly Item[]): number {
  return Math.ceil(JSON.stringify(items).length / 4)
}

function wait(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms))
}
