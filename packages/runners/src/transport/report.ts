import { RunnerError } from 'pawl'
import { malformed, Reported } from '../wire/failures.ts'
import { asText, type Payload } from '../wire/json.ts'
import { providerError, type Classify } from '../wire/provider-error.ts'

const longestQuote = 2000

function retryAfterMs(headers: Headers | undefined): number | undefined {
  const after = headers?.get('retry-after') || 'none'
  // `Date.parse` would take a negative number for a year.
  const afterMs = Number.isNaN(Number(after)) ? Date.parse(after) - Date.now() : Number(after) * 1000
  return [parseFloat(headers?.get('retry-after-ms') ?? ''), afterMs].find((ms) => ms >= 0 && ms < Infinity)
}

/** The error for a connection that failed. If the server had already refused, its `status` says more. */
function brokenOff(cause: unknown, status: number | undefined): RunnerError {
  const inner = (cause as Payload)?.cause?.message
  const message = `${(cause as Payload)?.message ?? cause}${inner ? `: ${inner}` : ''}`
  return status ? providerError(message, status) : new RunnerError(message, { kind: 'network', retryable: true, cause })
}

/** What a `classify` hook or an odd body makes go wrong must have its secrets hidden too. */
function readReported({ body, status }: Reported, classify: Classify | undefined): RunnerError {
  try {
    return providerError(body, status, classify)
  } catch (error) {
    return error instanceof RunnerError ? error : malformed(String(error), error)
  }
}

/** All the text that logging `cause` could show. What a `fetch` wrapper throws often holds the request. */
function textIn(cause: unknown): string {
  const found = new Set([cause])
  for (const value of found as Set<Payload>) {
    if (!value || typeof value !== 'object') continue
    // Lists and `Headers` have `forEach`. A `Request` has no fields of its own.
    if (typeof value.forEach === 'function') value.forEach(found.add, found)
    else for (const key of [...Object.getOwnPropertyNames(value), 'url', 'headers']) found.add(value[key])
  }
  return [...found].map(asText).join()
}

const credentialName = /auth|key|token|secret|cookie|^(sig|signature|code)$/i

/** Matches a secret however a page that quotes it has escaped its punctuation: for a URL, for HTML or for JSON. */
function anySpelling(secret: string): RegExp {
  const escaped = (mark: string): string =>
    String.raw`(?:\\?\u{${mark.codePointAt(0)!.toString(16)}}|\+|(?:%(?:25)*[\da-f]{2}){1,${mark > '~' ? 4 : 1}}|&#?\w+;|\\u[\da-f]{4})`
  return new RegExp(secret.replace(/[^a-z\d]/giu, escaped), 'giu')
}

/** Patterns for the credentials among a request's headers and query. */
export function secretsIn(headers: Record<string, string>, { searchParams }: URL): RegExp[] {
  return (
    [...Object.entries(headers).map(([name, value]) => [name, value.replace(/^\w+ +/, '')] as const), ...searchParams]
      // Replacing a placeholder such as "x" would garble a message.
      .filter(([name, value]) => credentialName.test(name) && value.length > 5)
      .map(([, value]) => anySpelling(value))
  )
}

function remedyFor(status: number | undefined, target: URL | string, hasSecrets: boolean): string {
  if (status === 401 && !hasSecrets) return ' No API key seems to have been sent: pass one.'
  if ((status !== 404 && status !== 405) || typeof target === 'string') return ''
  return ` The path was ${target.pathname}. Check the model's name, and that "baseURL" goes up to the API's version, such as /v1.`
}

/** The error that a caller gets from `target`: with what the response's headers say, and without `secrets`. */
export function reportFailure(
  thrown: unknown,
  target: URL | string,
  secrets: RegExp[],
  { status, headers }: { status?: number; headers?: Headers } = {},
  classify?: Classify,
): RunnerError {
  const refused = status !== undefined && status >= 300
  const read = thrown instanceof Reported ? readReported(thrown, classify) : thrown
  const error = read instanceof RunnerError ? read : brokenOff(read, refused ? status : undefined)
  const advice = headers?.get('x-should-retry')
  const hide = (text: string): string => secrets.reduce((rest, secret) => rest.replace(secret, '[redacted]'), text)
  const causeText = textIn(error.cause)
  const requestId = headers?.get('x-request-id') ?? headers?.get('request-id') ?? error.requestId
  const what = `The request to ${typeof target === 'string' ? target : target.host} failed${refused ? ` with ${status}` : ''}`
  const remedy = hide(remedyFor(status, target, secrets.length > 0))
  return new RunnerError(`${what}: ${hide(error.message).slice(0, longestQuote)}${remedy}`, {
    kind: error.kind,
    retryable: error.kind !== 'quota' && advice !== 'false' && (advice === 'true' || error.retryable),
    status,
    requestId: requestId && hide(requestId),
    ...(error.param && { param: hide(error.param).slice(0, longestQuote) }),
    retryAfterMs: retryAfterMs(headers) ?? error.retryAfterMs,
    cause: hide(causeText) === causeText ? error.cause : undefined,
  })
}
