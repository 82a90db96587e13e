import type { RunnerContext, RunnerError } from 'pawl'
import { settings, type Setting } from './settings.ts'

/** What a refusal may be about. This goes by the names of fields and things, since sentences change. */
export interface Refusal {
  named: Setting[]
  isAboutReasoning: boolean
  mayBeAboutContainer: boolean
  mayBeAboutFiles: boolean
  /** It is about the request, and names no field but the conversation. */
  isVague: boolean
  /** It names its cause, and would come again. */
  isCertain: boolean
}

const conversation = /\b(messages|input|contents)[.[]\d/
const reasoning =
  /thinking`? block|redacted_thinking|different conversation|encrypted.content|signature|reasoning.{0,12}(item|content)|\brs_\w/i

/** The provider's own words: without Pawl's around them, and without the links, file names and values that they quote. */
function ownWords({ message }: RunnerError): string {
  return message
    .replace(
      /^The request to \S+ failed| The path was .*|\w+:\/\/\S+|(?<!\w)(['"`])[^'"`]*\s[^'"`]*\1(?!\w)|value:? (['"`]).*?\2/gs,
      ' ',
    )
    .replace(/\S+\.(png|jpe?g|gif|webp|heic|pdf|txt|csv|mp[34]|wav|(doc|xls|ppt)x?)\b/gi, ' ')
}

/** Reads a refusal of the request `context`. */
export function readRefusal(error: RunnerError, { items }: RunnerContext): Refusal {
  const { kind, status, param = '' } = error
  const words = ownWords(error)
  // llama.cpp answers 500 when a chat template objects. OpenRouter answers 404 when no provider of its has a setting.
  const isRequestWrong = kind === 'invalid_request' || (kind === 'server' && /jinja|template/i.test(words))
  const pointsAtHistory = param ? /^(messages|input|contents|url|file|image)/.test(param) : conversation.test(words)
  const pointsElsewhere = !pointsAtHistory && (!!param || /temperature|top_[pk]|max_\w*tokens/i.test(words))
  const isAboutReasoning =
    kind === 'invalid_request' && !pointsElsewhere && !/\binclude\b/.test(words) && reasoning.test(words)

  const topic = pointsElsewhere && param && !param.startsWith('tools') ? param : `${param} ${words}`
  // What a thread's content caused must not change the requests of other threads.
  const isOfThread = pointsAtHistory || isAboutReasoning
  let named = settings.filter(
    ({ refusal, subject }) => isRequestWrong && refusal.test(topic) && !(subject && isOfThread),
  )
  // Beside thinking, it is the temperature that a model cannot take. One that is out of range is the app's to mend.
  if (/temperature/i.test(topic)) {
    const isOutOfRange = /range|m(ax|in)imum|between|[<>]|(greater|less) than/i.test(words)
    named = named.filter(({ name }) => name === 'temperature' && !isOutOfRange)
  }

  const said = named[0] && !param ? JSON.stringify(items.map((item) => item.type === 'message' && item.content)) : ''
  const mayBeQuoted = named.some(({ refusal }) => said.includes(refusal.exec(topic)![0]))
  const mayPass = /time.?out|timed out|in time|temporar|try again|download|fetch/i.test(words)
  const namesContainer = isRequestWrong && /container/i.test(words)
  const isVague =
    isRequestWrong && status !== 404 && status !== 405 && !pointsElsewhere && !isAboutReasoning && !named[0]
  return {
    named,
    isAboutReasoning,
    // Anthropic has answered a container that is gone with a bare 500.
    mayBeAboutContainer: status === 500 || namesContainer,
    mayBeAboutFiles:
      !pointsElsewhere &&
      (status === 413 || (isRequestWrong && status! < 404) || isVague || speaksOfFiles(error, words)),
    isVague,
    isCertain: !mayPass && !mayBeQuoted && (status === 413 || namesContainer || isAboutReasoning || named.length > 0),
  }
}

/** A 403, a 404 or a 5xx is about a file only if it says so. A 403 is how Gemini refuses an upload that has expired. */
function speaksOfFiles({ kind, status }: RunnerError, words: string): boolean {
  if (kind === 'auth') {
    return (
      status === 403 &&
      /\b(image|pdf|document|file|audio|video)s?\b/i.test(words) &&
      !/api.?key|credential|token/i.test(words)
    )
  }
  return (
    /invalid_request|server|unknown/.test(kind) &&
    /image|\bpdf|document|\bfile|audio|video|media|multi-?modal|vision/i.test(words) &&
    /support|invalid|decod|process|load|missing|access|exist|flag/i.test(words)
  )
}
