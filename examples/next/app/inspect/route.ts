import { inspector } from 'pawl/inspect'
import { isAuthorizedAs } from '@/lib/auth'
import { database } from '@/lib/database'

function isOperator(request: Request): boolean {
  const password = process.env.INSPECTOR_PASSWORD
  if (!password) return process.env.NODE_ENV === 'development'
  return isAuthorizedAs(request, `Basic ${Buffer.from(`admin:${password}`).toString('base64')}`)
}

/** Every user's threads. Outside development, sign in as `admin` with `INSPECTOR_PASSWORD`. */
export async function GET(request: Request): Promise<Response> {
  const response = await inspector(database().store, { authorize: isOperator })(request)
  if (isOperator(request)) return response
  // A 401 makes the browser ask for the password.
  return new Response(response.body, { status: 401, headers: { 'www-authenticate': 'Basic realm="inspector"' } })
}
