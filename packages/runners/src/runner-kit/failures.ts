import { RunnerError, type RunnerErrorKind } from 'pawl'
import { asText, isPayload, type Payload } from '../wire/json.ts'

/** Matched in order against the status of a failed response, or else against the provider's codes. */
const kinds: [RunnerErrorKind, RegExp][] = [
  ['quota', /\b402\b|billing/],
  ['rate_limit', /\b429\b|rate_limit/],
  ['auth', /\b40[13]\b|authentication|permission/],
  ['timeout', /\b408\b|timeout/],
  ['too_large', /\b413\b|too_large/],
  ['server', /\b(409|5\d\d)\b|server_error|api_error|overloaded|unavailable/],
  ['invalid_request', /\b4\d\d\b|invalid|not_found/],
]

/** Providers share no code for this. */
const overflow =
  /prompt is too long|(exceed|maximum|greater than).{0,24}(context|prompt) (window|length|size|limit)|context_length_exceeded|token count.{0,24}exceeds|reduce the length of the messages/i

function kindOf(status: number | undefined, codes: string, message: string): RunnerErrorKind {
  // Only the code tells an empty quota from a rate limit: both can say "quota".
  if (/insufficient_quota|spend_limit/.test(codes)) return 'quota'
  // Groq checks calls itself. A bad one is the model's mistake, which another try may not repeat.
  if (codes.includes('tool_use_failed')) return 'protocol'
  const kind = kinds.find(([, pattern]) => pattern.test(`${status ?? codes}`))?.[0] ?? 'unknown'
  if (kind !== 'rate_limit' && overflow.test(message)) return 'context_overflow'
  // Gemini and xAI answer a bad key with 400.
  return kind === 'invalid_request' && /(invalid|incorrect).api.key|api key not valid/i.test(message) ? 'auth' : kind
}

function describe(error: Payload): string {
  // OpenRouter keeps the real cause in `metadata.raw`.
  const parts = [asText(error.error), error.message ?? error.detail, error.metadata?.raw].filter(Boolean)
  return parts.map((part) => asText(part) || JSON.stringify(part)).join(' ') || JSON.stringify(error)
}

/** The error for a provider's error body, in any of its known shapes. `status` is that of a response that failed. */
export function providerError(body: unknown, status?: number): RunnerError {
  const first = Array.isArray(body) ? body[0] : body
  const error: Payload = [first?.error, first].find(isPayload) ?? { message: first || 'no reason given' }
  const codes = [error.code, error.type, error.details?.error_code].filter(Boolean).join(', ')
  const message = describe(error) + (codes && ` (${codes})`)
  const kind = kindOf(status, codes, message)
  const retryable = /rate_limit|server|timeout|protocol/.test(kind)
  return new RunnerError(message, { kind, retryable, requestId: asText(first?.request_id) || undefined })
}

/** The error for a response that ends before its provider has said that it is complete. */
export function cutShort(): RunnerError {
  return new RunnerError('The response ended before it was complete.', { kind: 'network', retryable: true })
}

/** The error for a response that breaks its API's rules. */
export function malformed(problem: string, cause?: unknown): RunnerError {
  return new RunnerError(`The response cannot be read: ${problem}`, { kind: 'protocol', cause })
}

/** The error for a response that passes a limit. */
export function tooLarge(what: string): RunnerError {
  return new RunnerError(`${what}, which is the limit.`, { kind: 'too_large' })
}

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

/** The credentials among a request's headers and query. */
export function secretsIn(headers: Record<string, string>, { searchParams }: URL): string[] {
  return (
    [...Object.entries(headers), ...searchParams]
      .flatMap(([name, value]) => (/auth|key|token|secret|cookie/i.test(name) ? value.replace(/^\w+ +/, '') : []))
      // Replacing a placeholder such as "x" would garble a message.
      .filter((secret) => secret.length > 5)
  )
}

/** The error that a caller gets from `target`: with what the response's headers say, and without `secrets`. */
export function reportFailure(
  thrown: unknown,
  target: string,
  secrets: (string | RegExp)[],
  { status, headers }: { status?: number; headers?: Headers } = {},
): RunnerError {
  const refused = status! >= 300
  const error = thrown instanceof RunnerError ? thrown : brokenOff(thrown, refused ? status : undefined)
  const advice = headers?.get('x-should-retry')
  const hide = (text: string): string =>
    secrets.reduce<string>((rest, secret) => rest.replaceAll(secret, '[redacted]'), text)
  const causeText = textIn(error.cause)
  const requestId = headers?.get('x-request-id') ?? headers?.get('request-id') ?? error.requestId
  const remedy = status === 401 && secrets.length === 0 ? ' No API key seems to have been sent: pass one.' : ''
  return new RunnerError(
    `The request to ${target} failed${refused ? ` with ${status}` : ''}: ${hide(error.message).slice(0, 2000)}${remedy}`,
    {
      kind: error.kind,
      retryable: error.kind !== 'quota' && advice !== 'false' && (advice === 'true' || error.retryable),
      status,
      requestId: requestId && hide(requestId),
      retryAfterMs: retryAfterMs(headers),
      cause: hide(causeText) === causeText ? error.cause : undefined,
    },
  )
}
