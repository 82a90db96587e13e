import { RunnerError, type RunnerErrorKind } from 'pawl'
import { asList, asText, isPayload, type Payload } from './json.ts'

/**
 * Corrects how an error is read. It gets the body, as JSON if it parses, and the status, which is `undefined` for an
 * error inside a stream. The fields that it returns replace Pawl's own.
 */
export type Classify = (
  body: unknown,
  status: number | undefined,
) => { [Field in 'kind' | 'retryable' | 'retryAfterMs' | 'message']?: RunnerError[Field] | undefined } | undefined

/** Matched in order against the status of a failed response, or else against the provider's codes. */
const kinds: [RunnerErrorKind, RegExp][] = [
  ['quota', /\b402\b|billing/],
  ['rate_limit', /\b429\b|rate_limit|resource_exhausted|throttl/],
  ['auth', /\b40[13]\b|authenticat|permission/],
  ['timeout', /\b408\b|timeout/],
  ['too_large', /\b413\b|too_large/],
  ['server', /\b(409|5\d\d)\b|server_error|api_error|overloaded|unavailable/],
  ['invalid_request', /\b4\d\d\b|invalid|not_found/],
]

/** Providers share no code for a prompt that is too long, so these are the shapes that their sentences take. */
const overflowWordings = [
  /\b(prompt|input|conversation|context|messages?|request)( length| \(\d+ tokens\))?( is| was| are)? too (long|large for (the )?model)/,
  /(exceed|maximum|greater than|longer than|larger than|overflow).{0,40}context.(window|length|size|limit)/,
  /(exceed|maximum|longer than).{0,30}(prompt (length|limit)|model.(token limit|len)|input (length|token)|sequence length)/,
  /(context(.(window|length|size|limit))?|token limit).{0,20}(exceeded|exceeds limit|overflow|is only|of only)/,
  /\b(token count|(input|prompt|total)[ _](tokens?|length)|number of tokens|tokens in request).{0,60}(exceed|more than|must be <|only supports)/,
  /\b(prompt|input|messages?) (has|have) \d+ tokens.{0,30}(exceed|context)|n_keep.{0,12}>= n_ctx/,
  /\b(prompt|input|messages?).{0,12} exceed.{0,24}(length|token)|too many (input |total text )?tokens/,
  /reduce the length of the (messages|input|prompt)|range of input length|`inputs`.{0,30}must (be <|have less than)/,
  // vLLM works out the room for output by subtracting the prompt from the context.
  /max_tokens must be at least 1, got -|(prompt|输入).{0,12}(超长|超过.{0,12}长度)/,
]

/** A cap on the output that is too high, or one field that is too long, is not mended by a shorter history. */
const otherLimits = /deadline exceeded|string_above_max_length|per (minute|day)|max_tokens: \d+ > \d+/

function isOverflow(message: string): boolean {
  return overflowWordings.some((wording) => wording.test(message)) && !otherLimits.test(message)
}

function kindOf(status: number | undefined, codes: string, message: string): RunnerErrorKind {
  // Only the code tells an empty quota from a rate limit: both can say "quota".
  if (/insufficient_quota|spend_limit|billing|exceeded_current_quota|arrearage/.test(codes)) return 'quota'
  // Anthropic has no code for an account that is out of money, and answers 400 to an upload that was too slow.
  if (
    /your credit balance is too low|you have reached your specified [\w ]*usage limits|prepayment credits are depleted/.test(
      message,
    )
  )
    return 'quota'
  if (codes.includes('request_body_timeout')) return 'timeout'
  // Groq checks calls itself. A bad one is the model's mistake, which another try may not repeat.
  if (codes.includes('tool_use_failed')) return 'protocol'
  const kind = kinds.find(([, pattern]) => pattern.test(`${status ?? codes}`))?.[0] ?? 'unknown'
  // OpenAI answers 429 to one request that is larger than a whole minute's allowance, which no wait will mend.
  if (kind === 'rate_limit' && message.includes('request too large')) return 'too_large'
  if (kind !== 'rate_limit' && isOverflow(message)) return 'context_overflow'
  // Gemini and xAI answer a bad key with 400.
  const isBadKey = /(invalid|incorrect).api.key|api key (not valid|expired)/.test(message)
  return kind === 'invalid_request' && isBadKey ? 'auth' : kind
}

function describe(error: Payload): string {
  // OpenRouter keeps the real cause in `metadata.raw`.
  const parts = [asText(error.error), error.message ?? error.detail, error.metadata?.raw].filter(Boolean)
  return parts.map((part) => asText(part) || JSON.stringify(part)).join(' ') || JSON.stringify(error)
}

/** Google gives the wait in the body, as in `retryDelay: "34s"`. */
function retryDelayMs({ details }: Payload): number | undefined {
  const waits = asList(details).map(({ retryDelay }) => Math.round(parseFloat(asText(retryDelay)) * 1000))
  return waits.find((ms) => ms >= 0 && ms < Infinity)
}

/** A user's link or file may be named anything, such as `invalid-api-key.png`. */
const quotedNames = /:\/\/\S+|(?<!\S)\S+\.(png|jpe?g|gif|webp|pdf)\b/g

/** The error for a provider's error body, in any of its known shapes. `status` is that of a response that failed. */
export function providerError(body: unknown, status?: number, classify?: Classify): RunnerError {
  const first = Array.isArray(body) ? body[0] : body
  const error: Payload = [first?.error, first].find(isPayload) ?? { message: first || 'no reason given' }
  const codes = [error.code, error.type, asText(error.status), error.details?.error_code].filter(Boolean).join(', ')
  const said = describe(error) + (codes && ` (${codes})`)
  const {
    message = said,
    kind = kindOf(status, codes.toLowerCase(), said.toLowerCase().replace(quotedNames, '')),
    retryable = /rate_limit|server|timeout|protocol/.test(kind),
    retryAfterMs = retryDelayMs(error),
  } = classify?.(body, status) ?? {}
  const requestId = asText(first?.request_id) || undefined
  return new RunnerError(message, { kind, retryable, retryAfterMs, requestId, param: asText(error.param) || undefined })
}
