import { html, toText, trusted, type Child } from './html.ts'
import { script } from './script.ts'
import { style } from './style.ts'

/** What one page says. */
export interface Page {
  title: string
  body: Child
  status?: number
  /** How soon an open page asks for itself again. Without it, the page stays as it is. */
  refreshMs?: number
  /** What it sends back when it asks, so that the server can say that nothing has changed. */
  version?: string | undefined
}

/** The headers of every response. Threads are private, and nothing in one may be taken for a page. */
export const privateHeaders = {
  'cache-control': 'no-store',
  'referrer-policy': 'no-referrer',
  'x-content-type-options': 'nosniff',
}

/** A whole document, under a policy that allows only its own style and script. */
export async function respondWith({ title, body, status = 200, refreshMs, version }: Page): Promise<Response> {
  const policy = [
    "default-src 'none'",
    `script-src '${await hashOf(script)}'`,
    `style-src '${await hashOf(style)}'`,
    'img-src data:',
    "connect-src 'self'",
    "form-action 'self'",
    "base-uri 'none'",
    "frame-ancestors 'none'",
  ]
  const document = html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>${title} · Pawl inspector</title>
        <link rel="icon" href="data:," />
        ${trusted(`<style>${style}</style><script type="module">${script}</script>`)}
      </head>
      <body>
        <header class="bar">
          <a class="brand" href="?">Pawl <span>inspector</span></a>
          <p id="connection" class="badge bad" role="status" hidden>Not updating</p>
          <form role="search">
            <input name="thread" aria-label="Open a thread by its id" placeholder="Open a thread by id" required />
          </form>
        </header>
        <main data-refresh-ms="${refreshMs}" data-version="${version}">${body}</main>
      </body>
    </html>`
  const headers = {
    ...privateHeaders,
    'content-type': 'text/html; charset=utf-8',
    'content-security-policy': policy.join('; '),
  }
  return new Response(toText(document), { status, headers })
}

/** A page that says why there is nothing to show. */
export function problemPage(status: number, title: string, explanation: Child): Page {
  const body = html`<section class="card empty">
    <h1>${title}</h1>
    <p>${explanation}</p>
    <a class="button" href="?">All threads</a>
  </section>`
  return { status, title, body }
}

async function hashOf(source: string): Promise<string> {
  const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(source))
  return `sha256-${btoa(String.fromCharCode(...new Uint8Array(digest)))}`
}
