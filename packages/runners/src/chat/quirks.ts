import type { ReasoningEffort } from 'pawl'
import type { Payload } from '../wire/json.ts'

/** The servers that need more than tolerant reading, each with what gives away its host. */
const hosts = {
  openai: /(^|\.)(openai\.com|(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn))$/,
  xai: /(^|\.)x\.ai$/,
  mistral: /(^|\.)mistral\.ai$/,
  deepseek: /(^|\.)deepseek\.com$/,
  gemini: /googleapis\.com$/,
  openrouter: /(^|\.)openrouter\.ai$/,
  lmstudio: /:1234$/,
  ollama: /:11434$|^ollama\.com$/,
  generic: /^/,
}

/** A kind of Chat Completions server. */
export type ChatServer = keyof typeof hosts

/** Every kind of server. */
export const chatServers = Object.keys(hosts) as ChatServer[]

/** How one model on one server departs from the plain API. */
export interface Quirks {
  maxTokensField: string
  /** Takes `stream_options`. */
  streamOptions: boolean
  /** Takes `allowed_tools` as a tool choice. */
  allowedTools: boolean
  /** Takes a tool's name as a tool choice. */
  namedChoice: boolean
  /** The tool choice that is closest to `required`. */
  required: string
  /** Takes a JSON Schema as a response format. */
  jsonSchema: boolean
  /** Can still call tools when it is given a response format. Others refuse the pair, or never call one. */
  formatWithTools: boolean
  /** Takes `prompt_cache_key`. */
  cacheKey: boolean
  /** Has no level of reasoning above `high`. */
  endsAtHigh: boolean
  /** The fields that ask for a level of reasoning. */
  effortFields(effort: ReasoningEffort): Payload
  /** Whether it takes any image, or only inline ones. */
  images: 'any' | 'inline' | 'none'
  takesHeic: boolean
  /** Takes an inline PDF. */
  pdfs: boolean
  callId: RegExp
  /** Refuses a user message straight after a tool message. */
  needsBridge: boolean
  /** Refuses reasoning from before the last user message. */
  currentReasoningOnly: boolean
  /** Fields that each assistant message must have. */
  assistantDefaults: object | undefined
  /** Refuses a call without a thought signature. */
  signedCalls: boolean
}

/** The kind of server at `host`. */
export function serverAt(host: string): ChatServer {
  return chatServers.find((kind) => hosts[kind].test(host))!
}

/** The kind of server that `model` acts like. Azure also hosts other makers' models, which are not like OpenAI's. */
export function serverFor(model: string, atHost: ChatServer): ChatServer {
  return atHost === 'openai' && /deepseek|stral|llama|phi-|grok|kimi|qwen|cohere/i.test(model) ? 'generic' : atHost
}

function effortFields(server: ChatServer, effort: ReasoningEffort): Payload {
  if (server === 'openrouter') return { reasoning: { effort } }
  if (server === 'deepseek' && effort === 'none') return { thinking: { type: 'disabled' } }
  return { reasoning_effort: effort }
}

/** The quirks of `model` on `server`. Some come with the model's chat template, and follow it to any server. */
export function quirksOf(server: ChatServer, model: string): Quirks {
  const mistralTemplate = server === 'mistral' || /stral|mixtral/i.test(model)
  const r1 = /deepseek-(r1|reasoner)/i.test(model)
  const deepSeekThinks = server === 'deepseek' && model !== 'deepseek-chat'
  const v4 = deepSeekThinks ? !r1 : model.startsWith('deepseek-v4')
  const newCap = server === 'openai' || server === 'xai' || /^(o\d|gpt-[5-9])/.test(model)
  return {
    maxTokensField: newCap ? 'max_completion_tokens' : 'max_tokens',
    streamOptions: server !== 'mistral',
    allowedTools: server === 'openai',
    namedChoice: server !== 'lmstudio' && !deepSeekThinks,
    required: server === 'mistral' ? 'any' : deepSeekThinks ? 'auto' : 'required',
    jsonSchema: server !== 'deepseek',
    formatWithTools: server === 'openai' || server === 'xai',
    cacheKey: server === 'openai',
    endsAtHigh: server === 'gemini' || server === 'ollama',
    effortFields: (effort) => effortFields(server, effort),
    images: server === 'deepseek' ? 'none' : server === 'ollama' ? 'inline' : 'any',
    takesHeic: server === 'gemini',
    pdfs: !['deepseek', 'ollama', 'lmstudio'].includes(server),
    callId: mistralTemplate ? /^[a-z\d]{9}$/i : /^.{1,40}$/,
    needsBridge: mistralTemplate,
    currentReasoningOnly: r1,
    assistantDefaults: v4 ? { reasoning_content: '' } : undefined,
    signedCalls: server === 'gemini',
  }
}
