import { database } from './database'

const messagesPerMinute = Number(process.env.MESSAGES_PER_MINUTE ?? 20)

/** Counts a user's message, unless that is too many this minute. All instances share the count, in the database. */
export async function isOverLimit(user: string): Promise<boolean> {
  const counted = await database().query(
    `INSERT INTO rates AS old VALUES ($1, $2, 1)
     ON CONFLICT (key) DO UPDATE SET minute = $2, count = CASE WHEN old.minute = $2 THEN old.count + 1 ELSE 1 END
     WHERE old.minute <> $2 OR old.count < $3 RETURNING 1`,
    [user, Math.floor(Date.now() / 60_000), messagesPerMinute],
  )
  return counted.length === 0
}
