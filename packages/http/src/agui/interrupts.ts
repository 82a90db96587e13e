import type { PendingRequest } from 'pawl'

const verdictSchema = {
  type: 'object',
  properties: { approved: { type: 'boolean' }, reason: { type: 'string' } },
  required: ['approved'],
}

/** The SHA-256 of `verdictSchema` as JSON with sorted keys. */
const verdictHash = 'sha256:79f2d059262cd9d73db9a439f9cf17b9c122786b2f9e7d578c8f3ac45d8a1c70'

// The protocol's dates have four-digit years. A request that expires later than this never does.
const latestDate = 253_402_300_799_999

/** Whether a request holds a run up. A client tool's call is no interrupt, but a frontend tool's call. */
export function isInterrupt({ background, client }: PendingRequest): boolean {
  return !background && !client
}

/** A pending request as an interrupt. `metadata.input` is the validated input, which is what an approval covers. */
export function toInterrupt(request: PendingRequest, tanStackRunId?: string): object {
  const { id, kind, toolCallId, toolName, input, path, expiresAt = Infinity } = request
  return {
    id,
    toolCallId,
    subagentRunId: path.at(-1),
    ...(kind === 'approval'
      ? { reason: 'tool_call', message: `Allow ${toolName}?`, responseSchema: verdictSchema }
      : { reason: 'input_required', message: `Supply the output of ${toolName}.` }),
    expiresAt: expiresAt <= latestDate ? new Date(expiresAt).toISOString() : undefined,
    metadata: { kind, toolName, input, path, ...(tanStackRunId && tanStackBinding(request, tanStackRunId)) },
  }
}

function tanStackBinding({ id, kind }: PendingRequest, interruptedRunId: string): object {
  const binding = { v: 1, kind: 'generic', interruptId: id, interruptedRunId, generation: 0 }
  return {
    'tanstack:interruptBinding': { ...binding, ...(kind === 'approval' && { responseSchemaHash: verdictHash }) },
  }
}

/** Lists the requests in the background apart, as a client must answer every interrupt before it can run again. */
export function backgroundField(pending: PendingRequest[]): { background?: object[] } {
  const background = pending.filter((request) => request.background).map((request) => toInterrupt(request))
  return background.length > 0 ? { background } : {}
}
