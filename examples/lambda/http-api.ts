/** What is used of an API Gateway HTTP API event, in payload format 2.0. */
export interface HttpApiEvent {
  rawPath: string
  rawQueryString: string
  headers: Record<string, string>
  body?: string
  isBase64Encoded: boolean
  requestContext: {
    domainName: string
    http: { method: string }
    authorizer?: { jwt?: { claims: { sub?: string; scope?: string } } }
  }
}

/** What API Gateway takes back. */
export interface HttpApiResult {
  statusCode: number
  headers: Record<string, string>
  body: string
  isBase64Encoded: true
}

/** The event as a web `Request`. */
export function toRequest(event: HttpApiEvent): Request {
  const { domainName, http } = event.requestContext
  const hasBody = event.body && !['GET', 'HEAD'].includes(http.method)
  return new Request(`https://${domainName}${event.rawPath}?${event.rawQueryString}`, {
    method: http.method,
    headers: event.headers,
    body: hasBody ? Buffer.from(event.body ?? '', event.isBase64Encoded ? 'base64' : 'utf8') : undefined,
  })
}

/** Reads a response to its end, which is also when its turn has ended or paused. */
export async function toResult(response: Response): Promise<HttpApiResult> {
  // A result may have 6 MB as JSON. A page of history has at most 4 MB, which base64 grows by a third and escaping could double.
  const body = Buffer.from(await response.arrayBuffer()).toString('base64')
  return { statusCode: response.status, headers: Object.fromEntries(response.headers), body, isBase64Encoded: true }
}
