import { redirect } from 'next/navigation'

/** A new chat is only a new id. Nothing is stored until its first message. */
export function GET(): never {
  redirect(`/chat/${crypto.randomUUID()}`)
}
