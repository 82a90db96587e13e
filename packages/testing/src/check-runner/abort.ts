import { said, within, type Ask } from './request.ts'

/** When a check aborts a model call. */
type Moment = 'before the call' | 'during the request' | 'in mid-stream'

const graceMs = 2000
const attempts = 3

/** Fails unless an abort at `moment` makes the runner reject. Gives `false` if the response was whole by then. */
export async function checkAbort(ask: Ask, moment: Moment): Promise<boolean> {
  // A sound runner can lose one race with the last byte of a response.
  for (let attempt = 0; attempt < attempts; attempt++) {
    const outcome = await abortOnce(ask, moment)
    if (outcome !== 'carried on') return outcome === 'rejected'
  }
  throw new Error('it ignored the signal and returned a response. Pass `signal` to the request, and reject')
}

async function abortOnce(ask: Ask, moment: Moment): Promise<'rejected' | 'carried on' | 'too fast'> {
  const controller = new AbortController()
  const { signal } = controller
  const aborted = new Promise((resolve) => signal.addEventListener('abort', resolve))
  let timer: ReturnType<typeof setTimeout> | undefined
  // From a timer, so that a runner which already holds the whole response has returned it.
  const abortSoon = (): void => void (timer ??= setTimeout(() => controller.abort()))

  if (moment === 'before the call') controller.abort()
  if (moment === 'during the request') abortSoon()
  const outcome = ask({ items: [said('Count from 1 to 30.')], signal, emit: abortSoon }).then(
    () => (signal.aborted ? 'carried on' : 'too fast'),
    (error: unknown) => (signal.aborted ? 'rejected' : Promise.reject(error)),
  )
  try {
    await Promise.race([outcome, aborted])
    return await within(graceMs, outcome, `it ignored the signal: it was still running ${graceMs} ms after the abort`)
  } finally {
    clearTimeout(timer)
  }
}
