import { NextResponse, type NextRequest } from 'next/server'

/** Gives each new browser a secret, which makes it a guest with chats of its own. */
export function proxy(request: NextRequest): NextResponse {
  if (request.cookies.has('guest')) return NextResponse.next()
  const secret = crypto.randomUUID()
  request.cookies.set('guest', secret)
  const response = NextResponse.next({ request })
  const secure = request.nextUrl.protocol === 'https:'
  response.cookies.set('guest', secret, { httpOnly: true, sameSite: 'lax', secure, maxAge: 365 * 24 * 3600 })
  return response
}

export const config = { matcher: ['/', '/chat/:id'] }
