import type { Agent } from 'pawl'
import type { World } from './world.ts'

/** How a tool or a sub-agent is defined. */
export interface Traits {
  idempotent?: boolean
  readOnly?: boolean
  sequential?: boolean
  cache?: boolean
  background?: boolean
  /** `large`: a function that asks for amounts above 4. */
  approval?: 'always' | 'large'
  approvalTtlMs?: number
  timeoutMs?: number
  retries?: number
  /** It has no `execute`. */
  manual?: boolean
  /** If so, it is the page's to answer, and a new message cancels it. */
  client?: boolean
  /** Its schema multiplies the amount by 100, so the validated input is not what it was. */
  cents?: boolean
  slowSchema?: boolean
  removed?: boolean
  history?: 'keep' | 'inherit'
  onError?: 'report'
}

/** One version of the app. */
export interface Release {
  /** By name. Every agent has all the tools and the durable `flow`; the root also has `child`, which has `grandchild`. */
  tools: Record<string, Traits>
  /** A plugin of the root that asks about amounts of 8 and 9, and forbids 0 by throwing. */
  policy: boolean
  wrapTool?: 'slow' | 'twice' | 'swallow' | 'impatient'
  wrapRunner?: 'slow' | 'retry'
  /** A slow hook of the root, which may also set state or add a message to what the model sees. */
  dynamicParams?: 'slow' | 'state' | 'reminder'
  /** The root gets `mail` from here, and not from its own tools. */
  mailFrom?: 'dynamicParams' | 'toolSearch'
  compaction?: 'keep' | 'unload'
  /** The root agent's name. */
  name?: string
  /** Each root agent has a slow `transformInput` hook of its own. */
  guard?: boolean
  /** The root is called `front`. It can hand over to `back`, which has the same tools and can hand back. */
  handoffs?: boolean
  largeResults?: boolean
  /** The root offers a tool that the provider runs, so its model calls may have effects. */
  hosted?: boolean
  /** The root has a `budget.check`, which always passes. */
  budget?: boolean
  toolConcurrency?: number
  agent?: Agent
}

/** The names of the sub-agents, by depth. */
export const subAgents = ['child', 'grandchild']

/** The tools that make calls of their own. */
export const nesting = [...subAgents, 'flow']

/** An app with a few tools. */
export function firstRelease({ random, talks, flaw }: World): Release {
  const sometimes = <const T>(probability: number, ...values: T[]) =>
    random.chance(probability) ? random.pick(values) : undefined
  const shared = (): Traits => ({
    sequential: sometimes(0.2, true),
    approval: sometimes(0.3, 'always', 'large'),
    approvalTtlMs: sometimes(0.3, 2000, 60_000),
    slowSchema: sometimes(0.15, true),
    background: sometimes(breaks ? 0.8 : talks ? 0.35 : 0, true),
  })
  const tool = (): Traits => ({
    ...shared(),
    ...random.pick([{}, {}, {}, { idempotent: true }, { idempotent: true }, { readOnly: true }, { readOnly: true }]),
    manual: sometimes(0.1, true),
    client: sometimes(0.3, true),
    cache: sometimes(0.2, true),
    timeoutMs: sometimes(0.3, 40, 400, 4000),
    retries: sometimes(0.15, 1, 2),
  })
  const subAgent = (): Traits => ({
    ...shared(),
    timeoutMs: sometimes(0.15, 60, 600),
    readOnly: sometimes(0.05, true),
    history: sometimes(0.35, 'keep', 'keep', 'inherit'),
    onError: sometimes(0.5, 'report'),
  })
  const breaks = flaw === 'a hook always throws'
  const handoffs = breaks || random.chance(0.2)
  const look = random.chance(0.3) ? { readOnly: true } : tool()
  return {
    tools: {
      pay: tool(),
      mail: tool(),
      look,
      flow: { ...shared(), timeoutMs: sometimes(0.1, 60, 600) },
      child: subAgent(),
      grandchild: subAgent(),
    },
    policy: random.chance(0.3),
    wrapTool: sometimes(0.4, 'slow', 'twice', 'swallow', 'impatient'),
    wrapRunner: sometimes(0.35, 'slow', 'slow', 'retry'),
    dynamicParams: sometimes(0.3, 'slow', 'state', 'reminder'),
    mailFrom: sometimes(0.25, 'dynamicParams', 'toolSearch'),
    handoffs,
    name: handoffs ? 'front' : sometimes(0.5, 'support'),
    guard: sometimes(0.25, true),
    hosted: sometimes(0.1, true),
    budget: sometimes(0.1, true),
    compaction: sometimes(0.25, 'keep', 'unload', 'unload'),
    largeResults: sometimes(0.15, true),
    toolConcurrency: sometimes(0.2, 1, 2),
  }
}

/** The ways in which a deploy changes a tool. The first three apply to those that make calls too. */
export const changes = ['removed', 'cents', 'approval', 'idempotent', 'readOnly', 'manual'] as const

/** The release with one trait of one tool switched. */
export function changed(release: Release, name: string, trait: (typeof changes)[number]): Release {
  const traits = release.tools[name]!
  const value = traits[trait] ? undefined : trait === 'approval' ? 'always' : true
  return { ...release, agent: undefined, tools: { ...release.tools, [name]: { ...traits, [trait]: value } } }
}

/** Whether a release lets a call with this amount run only once approved. */
export function isGated({ tools, policy }: Release, name: string, amount: number): boolean {
  const { approval } = tools[name]!
  return approval === 'always' || (approval === 'large' && amount > 4) || (policy && [0, 8, 9].includes(amount))
}
