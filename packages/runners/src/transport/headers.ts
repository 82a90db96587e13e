import { ConfigError, PawlError, RunnerError } from 'pawl'
import type { StreamRequest } from './send.ts'

/** The options that end up in a request's headers. */
export interface Credentials {
  /**
   * Leave it out for a server that needs none. It is never read from the environment. A function is asked before
   * each attempt, which suits a token that expires.
   */
  apiKey?: string | (() => string | undefined | Promise<string | undefined>) | undefined
  /** Added to each request. They replace the runner's own headers of the same name. */
  headers?: Record<string, string> | Headers | undefined
}

/** The header for a key. Without one, the key goes as a bearer token. */
export type KeyHeader = string | ((key: string, url: URL) => string | undefined)

/** Azure takes a key in `api-key`, but an Entra token, which is a JWT, only as a bearer token. */
function azureKeyHeader(key: string, { host }: URL): string | undefined {
  const isAzure = /\.(openai|cognitiveservices|ai)\.azure\.(com|us|cn)$/.test(host)
  return isAzure && !(key.startsWith('eyJ') && key.includes('.')) ? 'api-key' : undefined
}

/** The headers of a runner's requests. They are worked out once, unless `apiKey` is a function. */
export function requestHeaders(
  owner: string,
  url: URL,
  { headers: apiHeaders, keyHeader = azureKeyHeader }: { headers?: Record<string, string>; keyHeader?: KeyHeader },
  { apiKey, headers }: Credentials,
): StreamRequest['headers'] {
  function withKey(key: string | undefined): Record<string, string> {
    const name = key && (typeof keyHeader === 'string' ? keyHeader : keyHeader(key, url))
    const credential = key && { [name || 'authorization']: name ? key : `Bearer ${key}` }
    try {
      const own = new Headers({ 'content-type': 'application/json', ...apiHeaders, ...credential })
      return Object.fromEntries([...own, ...new Headers(headers)])
    } catch {
      // The platform's own error quotes the value.
      throw new ConfigError(`${owner}: "apiKey" or "headers" has a character that a header cannot hold. Remove it.`)
    }
  }

  return typeof apiKey === 'function' ? async () => withKey(await askForKey(owner, apiKey)) : withKey(apiKey)
}

/** `headers` with `more`, whose values join any that are there. */
export function withHeaders(headers: StreamRequest['headers'], more: Record<string, string>): StreamRequest['headers'] {
  return async () => {
    const own = typeof headers === 'function' ? await headers() : headers
    return Object.fromEntries(new Headers([...Object.entries(own), ...Object.entries(more)]))
  }
}

async function askForKey(owner: string, apiKey: () => unknown): Promise<string | undefined> {
  let key: unknown
  try {
    key = await apiKey()
  } catch (cause) {
    if (cause instanceof PawlError) throw cause
    // Its message may quote a secret that Pawl does not know, and messages are stored in threads.
    throw new RunnerError('The "apiKey" function threw. Its error is the cause of this one.', { kind: 'auth', cause })
  }
  if (key === undefined || typeof key === 'string') return key
  throw new ConfigError(`${owner}: the "apiKey" function must give a string, and gave a value of type ${typeof key}.`)
}
