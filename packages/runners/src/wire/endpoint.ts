import { checkOptions, ConfigError, type ModelParams } from 'pawl'
import * as v from 'valibot'
import type { SseRequest } from '../runner-kit/attempt.ts'
import { digest } from './digest.ts'
import { asList, isPayload, wireJson, type Payload } from './json.ts'
import { httpUrl, optional, refuseRequest, sharedOptions, toolsBelongToAgent } from './options.ts'

/** The options that `chat()`, `responses()` and `anthropic()` share. */
export interface HttpRunnerOptions extends Pick<SseRequest, 'fetch' | 'retries' | 'idleTimeoutMs'> {
  /** May be left out if the agent has one, or `dynamicParams` gives one for every step. */
  model?: string | undefined
  /** Leave it out for a server that needs none. It is never read from the environment. */
  apiKey?: string | undefined
  /** Up to and including the version, such as `http://localhost:11434/v1`. */
  baseURL?: string | undefined
  /** Added to each request. They replace the runner's own headers of the same name. */
  headers?: Record<string, string> | Headers | undefined
  /** Further fields of each request. `undefined` removes a default, and `tools` adds provider-hosted tools. */
  body?: Record<string, unknown> | undefined
  /** Tools belong to the agent: give them to `createAgent`. */
  tools?: never
}

/** What differs between the APIs in making a request. */
export interface Api {
  name: string
  baseURL: string
  path: string
  /** The fields that carry the conversation. */
  reserved: string[]
  /** Checks the options that only this API has. */
  options?: v.ObjectEntries
  headers?: Record<string, string>
  /** The header for the key, if it is not a bearer token. */
  keyHeader?: string
}

/** Where a runner sends its requests, and what it adds to each. */
export interface Endpoint {
  request: Omit<SseRequest, 'body'>
  host: string
  /** Marks provider data as this endpoint's own. */
  source: string
  provider: string
  /** The `body` option, without its tools. */
  fields: Payload
  /** The JSON text of each provider-hosted tool. */
  hostedTools: string[]
  modelFor(params: ModelParams): string
}

function isHeaders(value: unknown): boolean {
  return isPayload(value) && (value instanceof Headers || Object.values(value).every((one) => typeof one === 'string'))
}

function isBody(body: Payload, { reserved }: Api): boolean {
  try {
    return wireJson(body)[0] === '{' && (body.tools ?? []).every(isPayload) && !reserved.some((key) => key in body)
  } catch {
    return false
  }
}

function checkEndpoint(owner: string, api: Api, options: HttpRunnerOptions): void {
  refuseRequest(owner, options)
  if (options?.tools !== undefined || asList(options?.body?.tools).some(({ type }) => !type || type === 'function')) {
    throw toolsBelongToAgent(owner)
  }
  const schema = v.strictObject({
    model: optional((model: string) => typeof model === 'string' && model, 'the name of a model'),
    apiKey: v.optional(v.string()),
    baseURL: v.optional(httpUrl()),
    headers: optional(isHeaders, 'an object of strings'),
    fetch: v.optional(v.function()),
    body: optional(
      (body: Payload) => isBody(body, api),
      `JSON without ${api.reserved.join(', ')}, whose tools are a list of objects`,
    ),
    ...sharedOptions(),
    ...api.options,
  })
  checkOptions(owner, schema, options)
}

function headersFor(
  owner: string,
  api: Api,
  host: string,
  { apiKey, headers }: HttpRunnerOptions,
): Record<string, string> {
  const keyHeader = api.keyHeader ?? (host.endsWith('.azure.com') ? 'api-key' : undefined)
  const key = apiKey && { [keyHeader ?? 'authorization']: keyHeader ? apiKey : `Bearer ${apiKey}` }
  try {
    const own = new Headers({ 'content-type': 'application/json', ...api.headers, ...key })
    return Object.fromEntries([...own, ...new Headers(headers)])
  } catch {
    // The platform's own error quotes the value.
    throw new ConfigError(`${owner}: "apiKey" or "headers" has a character that a header cannot hold. Remove it.`)
  }
}

/** Checks a runner's options, and works out all that is the same for each of its requests. */
export function createEndpoint(api: Api, options: HttpRunnerOptions): Endpoint {
  const owner = `${api.name}()`
  checkEndpoint(owner, api, options)
  const { fetch, retries, idleTimeoutMs } = options
  const url = new URL(options.baseURL ?? api.baseURL)
  url.pathname = url.pathname.replace(/\/*$/, api.path)
  const { tools, ...fields } = options.body ?? {}
  return {
    request: { url: url.href, headers: headersFor(owner, api, url.host, options), fetch, retries, idleTimeoutMs },
    host: url.host,
    // A gateway's path tells providers apart, but may hold an account's id, which should not be stored.
    source: `${api.name}:${url.host}:${digest(url.pathname)}`,
    provider: url.hostname.replace(/^api\.(\w{2,})\.\w+$/, '$1'),
    fields,
    hostedTools: asList(tools).map(wireJson),
    modelFor({ model = options.model }) {
      if (model) return model
      throw new ConfigError(`${owner} has no model. Give it or the agent a "model", or return one from dynamicParams.`)
    },
  }
}

/** `fields` without those that are undefined, which would hide a field of the same name in the `body` option. */
export function defined(fields: Payload): Payload {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined))
}
