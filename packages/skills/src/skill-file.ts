import { checkOptions, ConfigError } from 'pawl'
import * as v from 'valibot'
import { parseDocument } from 'yaml'

/** What a `SKILL.md` says. */
export interface SkillFile {
  name: string
  description: string
  /** The Markdown after the front matter. */
  body: string
}

/** Reads a `SKILL.md`, or throws a `ConfigError` that names `path` and the field at fault. */
export function parseSkillFile(path: string, text: string): SkillFile {
  const subject = `The skill file "${path}"`
  // A decoder puts this character in the place of bytes that are not UTF-8.
  if (text.includes('\ufffd')) throw new ConfigError(`${subject} has text that could not be read. Save it as UTF-8.`)
  // `trimStart` also removes a byte order mark.
  const lines = text.trimStart().split(/\r\n?|\n/)
  const isFence = (line: string | undefined): boolean => line?.trimEnd() === '---'
  const end = lines.findIndex((line, at) => at > 0 && isFence(line))
  if (!isFence(lines[0]) || end < 0) {
    throw new ConfigError(`${subject} must begin with its "name" and "description" between two lines of "---".`)
  }
  const fields = parseFrontMatter(subject, lines.slice(1, end).join('\n'))
  const { name, description } = checkOptions(subject, frontMatterSchema(), fields)
  const body = lines.slice(end + 1).join('\n')
  return { name, description, body: body.trim() }
}

/** The fields of the Agent Skills specification that have limits. */
function frontMatterSchema(): v.GenericSchema<unknown, Omit<SkillFile, 'body'>> {
  const textOfAtMost = (most: number): v.GenericSchema<unknown, string> =>
    v.pipe(
      v.string('must be text'),
      v.transform((text) => text.replace(/\s+/g, ' ').trim()),
      v.nonEmpty('must not be empty'),
      v.check((text) => [...text].length <= most, `must have at most ${most} characters`),
    )
  const namePattern = /^[\p{Ll}\p{Lo}\p{M}\p{N}]+(-[\p{Ll}\p{Lo}\p{M}\p{N}]+)*$/u
  return v.object({
    name: v.pipe(
      textOfAtMost(64),
      v.regex(namePattern, 'must be lowercase letters and digits, with single hyphens between'),
    ),
    description: textOfAtMost(1024),
    compatibility: v.optional(textOfAtMost(500)),
  })
}

function parseFrontMatter(subject: string, written: string): unknown {
  // Text that was pasted from a page has no-break spaces, which YAML does not take for spaces.
  const yaml = withProseQuoted(withoutUnusedFields(written.replaceAll('\u00a0', ' ')))
  // In the failsafe schema every value is text, so that a skill may be named "2048".
  const document = parseDocument(yaml, { schema: 'failsafe', prettyErrors: false })
  const [error] = document.errors
  const refuse = (where: string, { message }: Error): never => {
    throw new ConfigError(`${subject} has broken YAML in ${where}: ${message}. If it is text, put it in quotes.`)
  }
  if (error) {
    const fields = [...yaml.matchAll(/^[\w-]+(?=:)/gm)]
    const field = fields.findLast(({ index }) => index <= error.pos[0])
    refuse(field ? `"${field[0]}"` : 'its front matter', error)
  }
  try {
    return document.toJS() ?? {}
  } catch (cause) {
    return refuse('its front matter', cause as Error)
  }
}

/** Other tools' fields are often not YAML at all, as in `argument-hint: [name] or --list`. */
function withoutUnusedFields(yaml: string): string {
  return yaml.replace(/^(?!(?:name|description|compatibility):)[\w-]+:.*(?:\n(?!["']?[\w-]+["']? *:).*)*/gm, '')
}

/** People write "Use when: ...", "`pay` ..." and "issue #12" without quotes. YAML would refuse them, or drop a part. */
function withProseQuoted(yaml: string): string {
  const unquotedField = /^([\w-]+):\s*[ \t]([^\s"'|>[{#].*(?:\n+[ \t].*)*)/gm
  return yaml.replace(unquotedField, (field, key: string, value: string) =>
    /:(\s|$)|\s#\S|^[`@!&]/.test(value) ? `${key}: ${JSON.stringify(value)}` : field,
  )
}
