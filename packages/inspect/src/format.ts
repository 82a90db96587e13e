import { ConfigError, costOf, type Usage, type UsageByModel } from 'pawl'
import { html, type Html } from './html.ts'

/** What each model costs, by its name. */
export type Prices = Parameters<typeof costOf>[1]

const dollars = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD', minimumFractionDigits: 4 })

const tones: Record<string, string> = {
  done: 'good',
  running: 'active',
  paused: 'waiting',
  interrupted: 'bad',
}

/** A whole number with its thousands marked. */
export function formatCount(count: number): string {
  return count.toLocaleString('en-US')
}

/** A length of time, in its two largest units. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`
  const seconds = Math.round(ms / 1000)
  const minutes = Math.floor(seconds / 60)
  const hours = Math.floor(minutes / 60)
  if (hours === 0) return `${minutes} m ${seconds % 60} s`
  return hours < 24 ? `${hours} h ${minutes % 60} m` : `${Math.floor(hours / 24)} d ${hours % 24} h`
}

/** A moment, in UTC until the page's script puts it in the reader's zone. */
export function moment(at: number): Html {
  // A sleep may be set to end later than any date.
  const iso: string | null = new Date(at).toJSON()
  return iso ? html`<time datetime="${iso}">${iso.replace('T', ' ').slice(0, -5)} UTC</time>` : html`never`
}

/** Tokens in and out. */
export function formatTokens({ inputTokens, outputTokens }: Pick<Usage, 'inputTokens' | 'outputTokens'>): string {
  return `${formatCount(inputTokens)} in · ${formatCount(outputTokens)} out`
}

/** The tokens of all models together. */
export function totalTokens(usageByModel: UsageByModel): Pick<Usage, 'inputTokens' | 'outputTokens'> {
  const sum = (key: 'inputTokens' | 'outputTokens'): number =>
    Object.values(usageByModel).reduce((total, usage) => total + usage[key], 0)
  return { inputTokens: sum('inputTokens'), outputTokens: sum('outputTokens') }
}

/** What some usage cost. A model with no price is named, since a sum without it would be wrong. */
export function formatCost(usageByModel: UsageByModel, prices: Prices): string {
  try {
    return dollars.format(costOf(usageByModel, prices))
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error
    const unpriced = Object.keys(usageByModel).filter((model) => !Object.hasOwn(prices, model))
    return `No price for ${unpriced.join(', ')}`
  }
}

/** The status of a thread or a turn. */
export function statusBadge({ status, reason }: { status: string; reason?: string | undefined }): Html {
  // What a thread is waiting for has a badge of its own.
  const text = reason && reason !== 'pending' ? `${status}: ${reason}` : status
  return html`<span class="badge ${tones[status]}">${text}</span>`
}

/** The start of a text, on one line. */
export function preview(text: string, length: number = 160): string {
  const start = text.slice(0, length).replace(/\s+/g, ' ').toWellFormed()
  return text.length > length ? `${start}…` : start
}
