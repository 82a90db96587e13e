import type { PendingRequest, ThreadView, ToolResultItem } from 'pawl'
import * as v from 'valibot'
import { createExposure, type Exposure } from './exposure.ts'
import { describeCode } from './failures.ts'
import type { CommonOptions, Permission } from './options.ts'
import type { ThreadReader } from './record.ts'
import { withoutDetail, type ShownResult } from './tool-failures.ts'

type StoredError = NonNullable<ThreadView['error']>

/** What the client of one request may see and decide. */
export interface Audience extends Exposure {
  /** A result as it may be shown. `cause` is what was thrown, which the result of a sub-agent does not quote. */
  result(result: ToolResultItem, cause?: unknown): ShownResult
  /** A stored error as it may be shown. */
  error(error: StoredError): StoredError
  /** The requests whose calls the client may see, and those that it may decide, as nobody can decide unseen. */
  requests(pending: PendingRequest[], turnId: string): Promise<PendingRequest[]>
  /** What `canDecide` says, or nothing for a no. */
  permission(request: PendingRequest): Promise<Permission | undefined>
}

const permissionSchema = v.union([
  v.object({ by: v.string(), amend: v.optional(v.boolean()) }),
  v.object({ by: v.optional(v.string()), amend: v.literal(true) }),
])

/** Applies a handler's options to one request. */
export function createAudience(options: CommonOptions, request: Request, reader: ThreadReader): Audience {
  const { exposeErrors, exposeDenials = exposeErrors, canDecide } = options
  const exposure = createExposure(options, request, reader)
  // `canDecide` may cost a query, and a body can name one request thousands of times.
  const verdicts = new Map<string, unknown>()

  function showResult(result: ToolResultItem, cause?: unknown): ShownResult {
    const denialReason = exposeDenials ? result.reason : undefined
    if (!exposeErrors) return { ...withoutDetail(result), denialReason }
    const isUntold = cause instanceof Error && !result.ok && !result.error.includes(cause.message)
    return isUntold ? { ...result, error: `${result.error}\n${cause.message}` } : { ...result, denialReason }
  }

  async function permission(pending: PendingRequest): Promise<Permission | undefined> {
    if (!verdicts.has(pending.id)) verdicts.set(pending.id, await canDecide?.(request, pending))
    const verdict = verdicts.get(pending.id)
    if (verdict === true) return {}
    return v.is(permissionSchema, verdict) ? verdict : undefined
  }

  async function requests(pending: PendingRequest[], turnId: string): Promise<PendingRequest[]> {
    const shown: PendingRequest[] = []
    for (const each of pending) {
      if (each.client || exposure.maySeeCallOf(each, turnId) || (await permission(each))) shown.push(each)
    }
    return shown
  }

  return {
    ...exposure,
    result: showResult,
    error: (error) => (exposeErrors ? error : { ...error, message: describeCode(error.code).message }),
    requests,
    permission,
  }
}
