/** A short id that depends on nothing but `text`. */
export async function idOf(text: string): Promise<string> {
  const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(text))
  return new DataView(digest).getBigUint64(0).toString(36)
}
