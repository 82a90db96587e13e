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
  const message = error.message ?? error.detail ?? error
  // OpenRouter keeps the real cause in `metadata.raw`.
  return `${asText(message) || JSON.stringify(message)} ${asText(error.metadata?.raw)}`.trim()
}

/** The error for a provider's error body, in any of its known shapes. `status` is that of a response that failed. */
export function providerError(body: unknown, status?: number): RunnerError {
  const first = Array.isArray(body) ? body[0] : body
  const inner = first?.error || first
  const error: Payload = isPayload(inner) ? inner : { message: inner || 'no reason given' }
  const codes = [error.code, error.type, error.details?.error_code].filter(Boolean).join(', ')
  const message = describe(error) + (codes && ` (${codes})`)
  const kind = kindOf(status, codes, message)
  const retryable = /rate_limit|server|timeout|protocol/.test(kind)
  return new RunnerError(message, { kind, retryable })
}

/** The error for a response that ends before its provider has said that it is complete. */
export function cutShort(): RunnerError {
  return new RunnerError('The response ended before it was complete.', { kind: 'network', retryable: true })
}

/** The error for a response that breaks its API's rules. */
export function malformed(problem: string, cause?: unknown): RunnerError {
  return new RunnerError(`The response cannot be read: ${problem}`, { kind: 'protocol', cause })
}

function retryAfterMs(headers: Headers | undefined): number | undefined {
  const after = headers?.get('retry-after') || 'none'
  // `Date.parse` would take a negative number for a year.
  const afterMs = Number.isNaN(Number(after)) ? Date.parse(after) - Date.now() : Number(after) * 1000
  return [parseFloat(headers?.get('retry-after-ms') ?? ''), afterMs].find((ms) => ms >= 0 && ms < Infinity)
}

function messagesOf(thrown: unknown): string {
  if (!(thrown instanceof Error)) return String(thrown)
  return thrown.cause instanceof Error ? `${thrown.message}: ${thrown.cause.message}` : thrown.message
}

/** The credentials among a request's headers and query. */
export function secretsIn(headers: Record<string, string>, { searchParams }: URL): string[] {
  return (
    [...Object.entries(headers), ...searchParams]
      .flatMap(([name, value]) => (/auth|key|token|secret|cookie/i.test(name) ? value.replace(/^\w+ /, '') : []))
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
  const error =
    thrown instanceof RunnerError
      ? thrown
      : new RunnerError(messagesOf(thrown), { kind: 'network', retryable: true, cause: thrown })
  const advice = headers?.get('x-should-retry')
  const said = secrets.reduce<string>((text, secret) => text.replaceAll(secret, '[redacted]'), error.message)
  return new RunnerError(
    `The request to ${target} failed${status! >= 300 ? ` with ${status}` : ''}: ${said.slice(0, 2000)}`,
    {
      kind: error.kind,
      retryable: error.kind !== 'quota' && advice !== 'false' && (advice === 'true' || error.retryable),
      status,
      requestId: headers?.get('x-request-id') ?? headers?.get('request-id') ?? undefined,
      retryAfterMs: retryAfterMs(headers),
      cause: said === error.message ? error.cause : undefined,
    },
  )
}
