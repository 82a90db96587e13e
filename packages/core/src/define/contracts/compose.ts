/** One layer around some work. `next` does the rest, with the same request unless it is given another. */
export type Middleware<Request, Response> = (
  request: Request,
  next: (request?: Request) => Promise<Response>,
) => Promise<Response>

/** Wraps `work` in `layers`, the first of them outermost. It serves both `wrapRunner` and `wrapTool`. */
export function compose<Request, Response>(
  layers: readonly Middleware<Request, Response>[],
  work: (request: Request) => Promise<Response>,
): (request: Request) => Promise<Response> {
  return layers.reduceRight<typeof work>(
    (inner, layer) => (request) => layer(request, (changed = request) => markHandled(inner(changed))),
    work,
  )
}

/** Keeps a promise that nobody waits for from bringing the process down when it rejects. */
export function markHandled<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {})
  return promise
}
