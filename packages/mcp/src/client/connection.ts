import { ConfigError, type TurnContext } from 'pawl'
import { failOnCutStreams, streamWasCut } from './cut-streams.ts'
import { official, type McpClient } from './types.ts'

/** A client that is connected, or a function that makes one for a turn. */
export type ClientSource<Context = unknown> =
  McpClient | ((ctx: TurnContext<Context>) => McpClient | PromiseLike<McpClient>)

/** The code of the error and the warning by which the core knows that a tool is away, and has had no effect. */
export const unavailable = 'tool_unavailable'

/** The way to one server, across as many sessions as it takes. */
export interface Connection {
  /** The server, in words that open an error. */
  subject(): string
  /**
   * Does `work`, and once more in a new session if the server cannot have acted on it or `isRepeatable`.
   * It rejects with the code `unavailable` if the server was not reached.
   */
  use<T>(ctx: TurnContext, work: (client: McpClient) => Promise<T>, isRepeatable: boolean): Promise<T>
  /** Makes later work connect anew, and not wait for an attempt that is under way. That may still succeed. */
  stopWaiting(): void
  close(): Promise<void>
}

interface Session {
  client: McpClient
  requests: number
  isLost?: boolean
}

/** Why a request failed. Only after the first three is it certain that the server did nothing. */
type Fault = 'unreached' | 'expired' | 'unauthorized' | 'refused' | 'cut' | 'unknown'

/** Checks for a client. Version 1 is refused, as its `callTool` takes other arguments. */
export function checkClient(client: McpClient): McpClient {
  const hasMethods = typeof client?.listTools === 'function' && typeof client.callTool === 'function'
  if (hasMethods && (official(client) || !('assertCapabilityForMethod' in client))) return client
  throw new ConfigError('mcp() needs a Client from @modelcontextprotocol/client 2, or a function that returns one.')
}

function isConnected(client: McpClient): boolean {
  return !official(client) || !!official(client)?.transport
}

/** Connects on first use. Turns that run at once share one session, and one attempt to open it. */
export function createConnection(source: ClientSource<any>, name: string | undefined): Connection {
  const canReconnect = typeof source === 'function'
  let session: Session | undefined = canReconnect ? undefined : { client: source, requests: 0 }
  let opening: Promise<Session> | undefined
  let closings = 0

  // A client forgets this when it closes.
  name ??= official(session?.client)?.getServerVersion()?.name

  function subject(): string {
    return name === undefined ? 'The MCP server' : `The MCP server "${name}"`
  }

  function failure(problem: string, cause: unknown): Error {
    const { message = String(cause), cause: inner } = Object(cause)
    const reason = withoutCredentials(`${message}${inner?.code ? ` (${inner.code})` : ''}`)
    return new Error(`${subject()} ${problem}: ${reason}`, { cause })
  }

  function unreached(cause: unknown): Error {
    return Object.assign(failure('cannot be reached', cause), { code: unavailable })
  }

  function describe(fault: Fault, isRepeatable: boolean): string {
    if (fault === 'refused') return 'answered with an error'
    if (fault === 'unauthorized') return 'did not accept the credentials'
    if (fault !== 'expired') return isRepeatable ? 'failed' : 'failed, and the call may have run'
    return canReconnect ? 'has ended the session' : 'has ended the session, and mcp() has no function to connect again'
  }

  function liveSession(): Session | undefined {
    return session && isConnected(session.client) && !session.isLost ? session : undefined
  }

  async function open(ctx: TurnContext): Promise<Session> {
    const closingsBefore = closings
    try {
      const client = checkClient(canReconnect ? await source(ctx) : source)
      if (!isConnected(client))
        throw new Error('its client is not connected. Give mcp() a function that connects a new one.')
      const winner = liveSession()
      if (!winner && closings === closingsBefore) return (session = { client, requests: 0 })
      // Another attempt, or `close`, came first.
      if (client !== winner?.client) await Promise.allSettled([client.close?.()])
      if (winner) return winner
      throw new Error('the plugin was closed while it was connecting.')
    } catch (cause) {
      throw cause instanceof ConfigError ? cause : unreached(cause)
    }
  }

  function sharedOpening(ctx: TurnContext): Promise<Session> {
    const attempt: Promise<Session> = (opening ??= open(ctx).finally(() => {
      if (opening === attempt) opening = undefined
    }))
    return attempt
  }

  async function use<T>(
    ctx: TurnContext,
    work: (client: McpClient) => Promise<T>,
    isRepeatable: boolean,
    isRetry?: true,
  ): Promise<T> {
    const used = liveSession() ?? (await sharedOpening(ctx))
    const { client } = used
    const transport = official(client)?.transport
    const mayHaveSession = !transport || transport.sessionId !== undefined
    name ??= official(client)?.getServerVersion()?.name
    if (transport) failOnCutStreams(transport)
    used.requests++
    try {
      return await work(client)
    } catch (error) {
      const fault = faultOf(error, mayHaveSession)
      if (fault === 'unreached') throw unreached(error)
      // A new connection is made with this turn's context, whose token may be newer.
      const needsNewSession = fault === 'expired' || fault === 'unauthorized'
      // Only the official client can say whether its connection has outlived a cut.
      if (canReconnect && (needsNewSession || (fault === 'cut' && !transport))) used.isLost = true
      const isSafe = needsNewSession || (fault === 'cut' && isRepeatable)
      if (!isSafe || !canReconnect || isRetry) throw failure(describe(fault, isRepeatable), error)
    } finally {
      // Closing any sooner would cut off other calls before they learn whether they ran. A failure to close what is
      // already dead must not take the place of this call's outcome.
      if (--used.requests === 0 && used.isLost) await Promise.allSettled([client.close?.()])
    }
    return use(ctx, work, isRepeatable, true)
  }

  async function close(): Promise<void> {
    await Promise.allSettled([opening])
    closings++
    await session?.client.close?.()
  }

  return { subject, use, stopWaiting: () => (opening = undefined), close }
}

/** The words of a failure are stored in the thread, and may quote the request. */
function withoutCredentials(text: string): string {
  return text.replace(/(?<=\bBearer )\S+|(?<=:\/\/)[^\s/@]+(?=@)|(?<=[?&][\w-]{1,40}=)[^\s&"']+/g, '…')
}

function faultOf(error: unknown, mayHaveSession: boolean): Fault {
  const { name, code, status, message, data, cause } = Object(error)
  if (/^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|UND_ERR_CONNECT_TIMEOUT|ConnectionRefused)$/.test(cause?.code ?? code))
    return 'unreached'
  if (status === 401) return 'unauthorized'
  // The specification says 404. The reference servers, and the many copied from them, say 400.
  if (mayHaveSession && (status === 404 || (status === 400 && /session/i.test(message)))) return 'expired'
  // `fetch` reports every failure of the network as a TypeError.
  if (code === 'CONNECTION_CLOSED' || data === streamWasCut || error instanceof TypeError) return 'cut'
  return name === 'ProtocolError' || (status >= 400 && status < 500) ? 'refused' : 'unknown'
}
