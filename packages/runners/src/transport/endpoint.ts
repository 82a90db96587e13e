import { checkOptions, ConfigError, type ModelParams, type RunnerContext, type RunnerResult } from 'pawl'
import * as v from 'valibot'
import { namingModel, type CallContext } from '../wire/attempts.ts'
import { digest } from '../wire/digest.ts'
import { asList, isPayload, wireJson, type Payload } from '../wire/json.ts'
import { providerAt } from '../wire/provider-name.ts'
import { offeredTools, withHostedCalls, type OfferedTool } from '../wire/provider-tools.ts'
import { requestHeaders, withHeaders, type Credentials, type KeyHeader } from './headers.ts'
import { httpUrl, optional, refuseRequest, sharedOptions, toolsBelongToAgent } from './options.ts'
import { sendRequest, type CheckedRequest, type ReaderFactory, type StreamRequest } from './send.ts'

/** The options that every runner that speaks HTTP takes. */
export interface HttpRunnerOptions extends Credentials, Pick<StreamRequest, 'fetch' | 'retries' | 'idleTimeoutMs'> {
  /** May be left out if the agent has one, or `dynamicParams` gives one for every step. */
  model?: string | undefined
  /** Up to and including the version, such as `http://localhost:11434/v1`. */
  baseURL?: string | undefined
  /** Further fields of each request. `undefined` removes a default, and `tools` adds provider-hosted tools. */
  body?: Record<string, unknown> | undefined
  /** Tools belong to the agent: give them to `createAgent`. */
  tools?: never
}

/** What differs between the APIs in making a request. */
export interface Api extends Pick<StreamRequest, 'framing' | 'classify'> {
  /** The name of the runner's factory, for errors and for `source`. */
  name: string
  /** The default for the `baseURL` option. */
  baseURL: string
  /** What follows the base URL. It may have a query. */
  path: string | ((model: string) => string)
  /** The fields that carry the conversation, which the `body` option may not hold. */
  reserved: string[]
  /** Tells a provider-hosted tool in `body.tools` from a function. Without it, `body.tools` is refused. */
  isHostedTool?: (tool: Payload) => boolean
  /** Whether the `definition` of a `providerTool` is this provider's. Defaults to `isHostedTool`. */
  isOwnTool?: (definition: Payload) => boolean
  /** Sent with each request. */
  headers?: Record<string, string>
  /** The header for the key, if it is not a bearer token. */
  keyHeader?: KeyHeader
}

/** Where a runner sends its requests, and what it adds to each. */
export interface Endpoint {
  /** The host of the base URL, with its port. */
  host: string
  /** Marks provider data as this endpoint's own. */
  source: string
  /** Who serves the API, such as `openai`. */
  provider: string
  /** The `body` option, without its tools. */
  fields: Payload
  /** The provider-hosted tools of the `body` option. */
  hostedTools: Payload[]
  /** `fields`, with the step's own `body` over them. */
  fieldsFor(params: ModelParams): Payload
  /** `hostedTools`, and the step's provider tools that are this provider's. It warns of the others. */
  toolsFor(context: RunnerContext): OfferedTool[]
  /** The step's model, or else the runner's. Throws if there is neither. */
  modelFor(params: ModelParams): string
  /**
   * Posts the step's fields and `request` as one JSON object, as `postStream` does, and adds the model and the provider to the
   * result. A field of `request` wins, unless it is `undefined`.
   */
  post(
    model: string,
    request: object,
    context: CallContext & Partial<RunnerContext>,
    createReader: ReaderFactory<RunnerResult>,
  ): Promise<RunnerResult>
  /** Like `post` for a whole body as text, which lets a runner keep a history's JSON between steps. */
  send(
    model: string,
    body: string,
    context: CallContext,
    createReader: ReaderFactory<RunnerResult>,
    moreHeaders?: Record<string, string>,
  ): Promise<RunnerResult>
}

/** An endpoint without what only a user's own runner needs. */
export type BaseEndpoint = Omit<Endpoint, 'post'>

/** Whether a value can be the `headers` option. */
export function isHeaders(value: unknown): boolean {
  return isPayload(value) && (value instanceof Headers || Object.values(value).every((one) => typeof one === 'string'))
}

function isBody(body: Payload, { reserved }: Api): boolean {
  try {
    return wireJson(body)[0] === '{' && (body.tools ?? []).every(isPayload) && !reserved.some((key) => key in body)
  } catch {
    return false
  }
}

function checkEndpoint(owner: string, api: Api, options: HttpRunnerOptions, ownOptions?: v.ObjectEntries): void {
  refuseRequest(owner, options)
  // A runner that knows of no hosted tools would drop them in silence.
  const { isHostedTool = () => false } = api
  if (options?.tools !== undefined || !asList(options?.body?.tools).every(isHostedTool)) {
    throw toolsBelongToAgent(owner)
  }
  const schema = v.strictObject({
    model: optional((model: string) => typeof model === 'string' && model, 'the name of a model'),
    apiKey: optional((key) => /string|function/.test(typeof key), 'a string, or a function that gives one'),
    baseURL: v.optional(httpUrl()),
    headers: optional(isHeaders, 'an object of strings'),
    fetch: v.optional(v.function()),
    body: optional(
      (body: Payload) => isBody(body, api),
      `JSON without ${api.reserved.join(', ')}, whose tools are a list of objects`,
    ),
    ...sharedOptions(),
    ...ownOptions,
  })
  checkOptions(owner, schema, options)
}

/** The request's URL for a model. `baseURL` may already end with the API's path, as providers' docs often give it. */
function urlFor({ path }: Api, baseURL: string, model: string): URL {
  const url = new URL(baseURL)
  const [ending = '', query] = (typeof path === 'string' ? path : path(model)).split('?')
  const base = url.pathname.replace(/\/+$/, '')
  url.pathname = base.endsWith(ending) ? base : base + ending
  if (query) url.search += url.search ? `&${query}` : query
  return url
}

/** Checks a runner's options, and makes its endpoint. `ownOptions` has a schema for each option beyond the usual. */
export function baseEndpoint(
  api: Omit<Api, 'framing'> & Pick<CheckedRequest, 'framer'>,
  options: HttpRunnerOptions,
  ownOptions?: v.ObjectEntries,
): BaseEndpoint {
  const owner = `${api.name}()`
  checkEndpoint(owner, api, options, ownOptions)
  const { baseURL = api.baseURL, fetch, retries, idleTimeoutMs } = options
  const { framer, classify, isOwnTool = api.isHostedTool } = api
  const base = urlFor(api, baseURL, '')
  const usualHeaders = requestHeaders(owner, base, api, options)
  const provider = providerAt(base.hostname)
  const { tools, ...fields } = options.body ?? {}
  const hostedTools = asList(tools)

  return {
    host: base.host,
    // A gateway's path tells providers apart, but may hold an account's id, which should not be stored.
    source: `${api.name}:${base.host}:${digest(base.pathname)}`,
    provider,
    fields,
    hostedTools,
    fieldsFor({ body }) {
      if (!body || isBody(body, api)) return body ? { ...fields, ...body } : fields
      throw new ConfigError(`${owner}: a step's "body" must be JSON without ${api.reserved.join(', ')}.`)
    },
    toolsFor: (context) => offeredTools(owner, context, hostedTools, isOwnTool),
    modelFor({ model = options.model }) {
      if (model) return model
      throw new ConfigError(`${owner} has no model. Give it or the agent a "model", or return one from dynamicParams.`)
    },
    async send(model, body, context, createReader, moreHeaders) {
      const url = typeof api.path === 'string' ? base.href : urlFor(api, baseURL, model).href
      const headers = moreHeaders ? withHeaders(usualHeaders, moreHeaders) : usualHeaders
      const request = { url, headers, body, framer, classify, fetch, retries, idleTimeoutMs }
      const result = withHostedCalls(await sendRequest(request, namingModel(context, model), createReader))
      return { ...result, model: result.model || model, provider }
    },
  }
}
