import { createHash, timingSafeEqual } from 'node:crypto'
import { cookies } from 'next/headers'

const digest = (text: string): Buffer => createHash('sha256').update(text).digest()

/**
 * The id of who is asking. It is stored with their threads, so it is a hash of their cookie and not the cookie itself.
 *
 * PUT YOUR OWN AUTHENTICATION HERE. As it stands, anybody who opens the page is a new guest.
 */
export async function currentUser(): Promise<string | undefined> {
  const secret = (await cookies()).get('guest')?.value
  return secret ? `guest-${digest(secret).toString('hex').slice(0, 32)}` : undefined
}

/** Whether a request has exactly this `authorization` header. The time taken does not tell how near a guess was. */
export function isAuthorizedAs(request: Request, expected: string): boolean {
  return timingSafeEqual(digest(request.headers.get('authorization') ?? ''), digest(expected))
}
