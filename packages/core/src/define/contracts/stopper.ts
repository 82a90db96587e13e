/**
 * Stops a piece of work and all work beneath it. It is a lighter `AbortController`: a real one is slow to make, warns
 * when parallel calls add more than ten listeners, and cannot make an `await` give up.
 */
export interface Stopper {
  reason?: Error
  controller?: AbortController
  readonly listeners: Set<(reason: Error) => void>
}

/** A stopper that has not been stopped. */
export function createStopper(): Stopper {
  return { listeners: new Set() }
}

/** Stops the work. The first reason stands. */
export function stop(stopper: Stopper, reason: Error): void {
  if (stopper.reason) return
  stopper.reason = reason
  for (const listener of stopper.listeners) listener(reason)
  stopper.controller?.abort(reason)
}

/** Throws the reason, if the work has been stopped. */
export function throwIfStopped(stopper: Stopper): void {
  if (stopper.reason) throw stopper.reason
}

/** The stopper as an `AbortSignal`, made when it is first asked for. */
export function signalOf(stopper: Stopper): AbortSignal {
  stopper.controller ??= new AbortController()
  if (stopper.reason) stopper.controller.abort(stopper.reason)
  return stopper.controller.signal
}

/** Waits for `work`, or rejects with the stopper's reason without waiting for it. */
export function untilStopped<T>(stopper: Stopper, work: T | PromiseLike<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    Promise.resolve(work).then(
      (value) => {
        stopper.listeners.delete(reject)
        resolve(value)
      },
      (error: unknown) => {
        stopper.listeners.delete(reject)
        reject(error)
      },
    )
    // Queued second, so that work which has already finished is not thrown away.
    if (stopper.reason) void Promise.resolve(stopper.reason).then(reject)
    else stopper.listeners.add(reject)
  })
}

/** Does `work` with a stopper of its own, which follows `parent` for as long as the work lasts. */
export async function withChildStopper<T>(parent: Stopper, work: (own: Stopper) => Promise<T>): Promise<T> {
  throwIfStopped(parent)
  const own = createStopper()
  const follow = (reason: Error): void => stop(own, reason)
  parent.listeners.add(follow)
  try {
    return await work(own)
  } finally {
    parent.listeners.delete(follow)
  }
}

/** Waits for `ms`, or rejects as soon as the work is stopped. */
export function sleep(ms: number, stopper: Stopper = createStopper()): Promise<void> {
  let timer: ReturnType<typeof setTimeout>
  const elapsed = new Promise<void>((resolve) => (timer = setTimeout(resolve, ms)))
  return untilStopped(stopper, elapsed).finally(() => clearTimeout(timer))
}

/**
 * Resolves once every promise callback that is ready has run, or sooner if `work` settles. `setTimeout` alone takes a
 * millisecond each time on Node.
 */
export function nextMacrotask(work?: Promise<unknown>): Promise<void> {
  const { setImmediate: schedule = setTimeout, clearImmediate: clear = clearTimeout } = Object(globalThis)
  return new Promise((resolve) => {
    const timer = schedule(resolve)
    const end = (): void => resolve(clear(timer))
    work?.then(end, end)
  })
}
