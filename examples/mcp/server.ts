import { McpServer } from '@modelcontextprotocol/server'
import { StdioServerTransport } from '@modelcontextprotocol/server/stdio'
import { tool } from 'pawl'
import { registerTools } from 'pawl/mcp'
import * as v from 'valibot'

const books = [
  { title: 'Emma', shelf: 'A2', reserved: false },
  { title: 'Middlemarch', shelf: 'E5', reserved: false },
]

function bookCalled(title: string): (typeof books)[number] {
  const book = books.find((each) => each.title.toLowerCase() === title.toLowerCase())
  if (!book) throw new Error(`The library has no such book. It has: ${books.map((each) => each.title).join(', ')}.`)
  return book
}

const findBook = tool({
  name: 'find_book',
  description: 'Find the shelf of a book.',
  parameters: v.object({ title: v.string() }),
  readOnly: true,
  execute: ({ title }) => bookCalled(title),
})

const reserveBook = tool({
  name: 'reserve_book',
  description: 'Reserve a book for collection.',
  parameters: v.object({ title: v.string() }),
  execute({ title }) {
    const book = bookCalled(title)
    book.reserved = true
    return `Reserved ${book.title}, on shelf ${book.shelf}.`
  },
})

// `registerTools` is given no `approve` below, so every call to this tool is refused.
const waiveFine = tool({
  name: 'waive_fine',
  description: 'Cancel the fines on a library card.',
  parameters: v.object({ card: v.string() }),
  approval: true,
  execute: ({ card }) => `Card ${card} owes nothing.`,
})

const server = new McpServer({ name: 'library', version: '1.0.0' })
registerTools(server, [findBook, reserveBook, waiveFine])
await server.connect(new StdioServerTransport())
