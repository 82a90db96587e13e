import { itemsOf, pendingIn, textOf } from '../log/views.ts'
import { messageOf, PawlError } from '../model/errors.ts'
import type { Ending, TurnResult } from '../model/result.ts'
import { emit, settleListeners } from './events.ts'
import type { Scope } from './scope.ts'

/** Waits for a run's ending, emits its one `turn.end`, and returns the result or throws an error that carries it. */
export async function conclude(scope: Scope, ending: Promise<Ending>): Promise<TurnResult> {
  const { run } = scope
  let result: TurnResult
  let error: PawlError | undefined
  try {
    result = resultOf(scope, await ending)
  } catch (cause) {
    error = cause instanceof PawlError ? cause : new PawlError(messageOf(cause), { cause })
    result = resultOf(scope, { status: 'stopped', reason: error.code })
  }
  const withResult = (failure: PawlError): PawlError =>
    Object.defineProperty(failure, 'result', { value: result, configurable: true })

  emit(scope, { type: 'turn.end', result, ...(error && { error: withResult(error) }) })
  await settleListeners(run)
  error ??= run.listenerError
  if (error) throw withResult(error)
  return result
}

function resultOf({ run, frame }: Scope, ending: Ending): TurnResult {
  const items = itemsOf(frame)
  return {
    ...ending,
    text: textOf(frame),
    items,
    toolResults: items.filter((item) => item.type === 'tool_result'),
    iterations: frame.iterations,
    usage: frame.usage,
    pending: pendingIn(frame),
    thread: run.thread,
    turnId: run.turnId,
  }
}
