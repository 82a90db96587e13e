/**
 * A name that every provider takes. One that has to be changed ends in a hash of the original, so it depends on no
 * other tool: a call that waits for approval cannot come to mean another when the server's list changes.
 */
export async function legalName(prefix: string | undefined, name: string): Promise<string> {
  const wanted = prefix === undefined ? name : `${prefix}_${name}`
  if (/^[\w-]{1,64}$/.test(wanted)) return wanted
  const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(JSON.stringify([prefix, name])))
  const hash = new DataView(digest).getUint32(0).toString(16).padStart(8, '0')
  return `${wanted.replace(/[^\w-]+/g, '_').slice(0, 55)}_${hash}`
}
