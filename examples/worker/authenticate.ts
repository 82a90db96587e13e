/** Who is asking. */
export interface User {
  name: string
  /** Whether they may approve refunds. */
  isManager: boolean
}

/** With neither set, everyone is refused. */
export interface AuthSettings {
  /** A secret: `npx wrangler secret put PASSWORD`. */
  PASSWORD?: string
  /** Signs every request in under this name. Only the local server sets it. */
  LOCAL_USER?: string
}

/**
 * PUT YOUR OWN AUTHENTICATION HERE. This is HTTP Basic with one shared password: enough to keep strangers out of a
 * demo, but whoever has it can take any name and approve their own refunds.
 */
export async function authenticate(request: Request, settings: AuthSettings): Promise<User | Response> {
  if (settings.LOCAL_USER) return { name: settings.LOCAL_USER, isManager: true }
  if (!settings.PASSWORD) return refuse(503, 'Nobody can sign in yet. Run: npx wrangler secret put PASSWORD')

  const [name, ...rest] = credentialsOf(request).split(':')
  // Comparing digests keeps the time taken from telling how much of a guess was right.
  if (name && (await digest(rest.join(':'))) === (await digest(settings.PASSWORD))) return { name, isManager: true }
  return refuse(401, 'Sign in with any name and the password.', { 'www-authenticate': 'Basic realm="Support"' })
}

function credentialsOf(request: Request): string {
  const encoded = /^Basic (.+)$/i.exec(request.headers.get('authorization') ?? '')?.[1] ?? ''
  try {
    return new TextDecoder().decode(Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0)))
  } catch {
    return ''
  }
}

async function digest(text: string): Promise<string> {
  return new Uint8Array(await crypto.subtle.digest('SHA-256', new TextEncoder().encode(text))).join()
}

function refuse(status: number, message: string, headers?: HeadersInit): Response {
  return Response.json({ error: { code: 'unauthenticated', message } }, { status, headers })
}
