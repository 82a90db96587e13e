import { resolve } from 'node:path'
import ts from 'typescript'
import { expect, test } from 'vitest'
import { entryPoints } from '../entry-points.ts'

const built = entryPoints.map((entry) => ({ ...entry, path: resolve('dist', `${entry.name}.d.ts`) }))
const program = ts.createProgram(
  built.map(({ path }) => path),
  { module: ts.ModuleKind.NodeNext, types: [] },
)
const checker = program.getTypeChecker()
const printer = ts.createPrinter({ removeComments: true })

const unalias = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol)
const exportsOf = ({ path }) => checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(path)))
const exported = new Set(built.flatMap(exportsOf).map(unalias))

function statementsOf(symbol) {
  return (symbol.declarations ?? [])
    .map((node) => (ts.isVariableDeclaration(node) ? node.parent.parent : node))
    .filter(({ parent }) => parent && ts.isSourceFile(parent) && parent.fileName.startsWith(resolve('dist')))
}

/** The declarations of an entry point's exports, and of the unexported types that shape them. */
function report(entry) {
  const symbols = new Set(exportsOf(entry).map(unalias))
  const visit = (node) => {
    // Members such as `~config` are internal, and may change.
    if (ts.isPropertySignature(node) && /^['"]~/.test(node.name.getText())) return
    const found = ts.isIdentifier(node) && checker.getSymbolAtLocation(node)
    if (found && !exported.has(unalias(found))) symbols.add(unalias(found))
    ts.forEachChild(node, visit)
  }
  for (const symbol of symbols) statementsOf(symbol).forEach(visit)
  const declarations = [...symbols]
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .flatMap((symbol) =>
      statementsOf(symbol).map((node) => {
        const text = printer.printNode(ts.EmitHint.Unspecified, node, node.getSourceFile())
        return `${exported.has(symbol) ? 'export ' : ''}${text.replace(/^declare /, '')}`
      }),
    )
  return `// ${entry.specifier}\n\n${declarations.join('\n')}\n`
}

test('the public API is as api-report.txt says', async () => {
  await expect(built.map(report).join('\n')).toMatchFileSnapshot('../api-report.txt')
})

test('every export has a doc comment', () => {
  expect(exported.size).toBeGreaterThan(50)
  expect(
    [...exported].filter((symbol) => symbol.getDocumentationComment(checker).length === 0).map(({ name }) => name),
  ).toEqual([])
})
