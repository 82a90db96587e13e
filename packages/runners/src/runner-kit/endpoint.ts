import { checkOptions, ConfigError, type RunnerContext } from 'pawl'
import * as v from 'valibot'
import { baseEndpoint, isHeaders, type Api, type Endpoint, type HttpRunnerOptions } from '../transport/endpoint.ts'
import { httpUrl, optional } from '../transport/options.ts'
import { defined, isPayload, wireJson } from '../wire/json.ts'
import { framerFor } from './framing.ts'
import { guardedClassify, guardedHeaders, guardedReader } from './guards.ts'

function checkApi(api: Api): void {
  const text = v.string()
  const textOrFunction = optional((value) => /string|function/.test(typeof value), 'a string or a function')
  const schema = v.strictObject({
    name: text,
    baseURL: httpUrl(),
    path: v.nonOptional(textOrFunction),
    reserved: v.array(text),
    framing: v.optional(v.picklist(['sse', 'ndjson'])),
    ...v.entriesFromList(['classify', 'isHostedTool', 'isOwnTool'], v.optional(v.function())),
    headers: optional(isHeaders, 'an object of strings'),
    keyHeader: textOrFunction,
  })
  checkOptions('createEndpoint()', schema, api)
}

/**
 * Gives a runner the options of the built-in ones: `model`, `apiKey`, `baseURL`, `headers`, `body`, `fetch`, `retries`
 * and `idleTimeoutMs`. `ownOptions` has a Valibot schema for each further one. Throws a `ConfigError` if one is wrong.
 */
export function createEndpoint(api: Api, options: HttpRunnerOptions, ownOptions?: v.ObjectEntries): Endpoint {
  checkApi(api)
  const { framing, classify } = api
  const endpoint = baseEndpoint(
    { ...api, framer: framerFor(framing), classify: guardedClassify(classify) },
    options,
    ownOptions,
  )
  return {
    ...endpoint,
    async send(model, body, context, createReader, moreHeaders) {
      const headers = moreHeaders && guardedHeaders(`${api.name}()`, moreHeaders)
      return endpoint.send(model, body, context, createReader, headers)
    },
    async post(model, request, context, createReader) {
      if (!isPayload(request)) {
        throw new ConfigError(`${api.name}() must give post() its request as an object, which post() writes as JSON.`)
      }
      // A runner that has no provider tools never asks for them, and so has not warned of them yet.
      if (!api.isOwnTool && !api.isHostedTool && context.providerTools) endpoint.toolsFor(context as RunnerContext)
      const body = wireJson({ ...endpoint.fieldsFor(context.params ?? {}), ...defined(request) })
      return endpoint.send(model, body, context, guardedReader(createReader))
    },
  }
}
