/** The bytes that a `data:` URL holds. */
export interface InlineData {
  mediaType: string
  base64: string
}

/** The contents of a `data:` URL, or `undefined` for any other URL. */
export function inlineData(url: string): InlineData | undefined {
  const [prefix, mediaType = '', parameters = ''] = /^data:([^;,]*)([^,]*),/.exec(url) ?? []
  if (!prefix) return undefined
  const data = url.slice(prefix.length)
  if (parameters.endsWith(';base64')) return { mediaType, base64: data }
  const escaped = data.toWellFormed().replace(/[\u0080-\u{10ffff}]+/gu, encodeURIComponent)
  const bytes = escaped.replace(/%([\da-f]{2})/gi, (_escape, hex) => String.fromCharCode(parseInt(hex, 16)))
  return { mediaType: mediaType || 'text/plain', base64: btoa(bytes) }
}

/** The text that base64 stands for, or `undefined` if it is not base64. */
export function base64Text(base64: string): string | undefined {
  try {
    return new TextDecoder().decode(Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0)))
  } catch {
    return undefined
  }
}
