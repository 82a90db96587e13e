import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { chromium, type Browser, type BrowserContextOptions, type Locator, type Page } from 'playwright-core'
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest'

const patienceMs = Number(process.env.PATIENCE_MS ?? 90_000)
let browser: Browser

/** Starts Chromium for the tests of one file. */
export function useBrowser() {
  beforeAll(async () => {
    browser = await chromium.launch({
      executablePath: execFileSync('which', ['chromium'], { encoding: 'utf8' }).trim(),
      args: ['gpu', 'quic', 'background-networking', 'component-update', 'sync'].map((each) => `--disable-${each}`),
    })
  })
  afterAll(() => browser?.close())
}

/** Asserts on a value that may take a while to become right. */
export const eventually = <T>(read: () => T) => expect.poll(read, { timeout: patienceMs, interval: 100 })

/** The text of each element that a locator finds, joined by " | ". */
export const readText = async (locator: Locator) => (await locator.allInnerTexts()).join(' | ').replace(/\s+/g, ' ')

/** Asserts on that text, which may take a while to become right. */
export const textOf = (locator: Locator) => eventually(() => readText(locator))

/** Opens a page in a browser profile of its own. An uncaught error in any of that profile's tabs fails the test. */
export async function openPage(url: string, options: BrowserContextOptions = {}): Promise<Page> {
  const deviceScaleFactor = process.env.SCREENSHOTS ? 2 : 1
  const profile = await browser.newContext({ viewport: { width: 1000, height: 700 }, deviceScaleFactor, ...options })
  profile.setDefaultTimeout(patienceMs)
  const errors: Error[] = []
  profile.on('weberror', (failure) => errors.push(failure.error()))
  onTestFinished(async () => {
    await profile.close()
    expect(errors).toEqual([])
  })
  return openTab(await profile.newPage(), url)
}

/** Opens another tab of the same profile, with its cookies and its storage. */
export async function openBeside(page: Page, url: string = page.url()): Promise<Page> {
  return openTab(await page.context().newPage(), url)
}

async function openTab(page: Page, url: string): Promise<Page> {
  await page.goto(url)
  return page
}

/** The words that a line break splits, and whether the page scrolls sideways. */
function layoutFaults(page: Page) {
  return page.evaluate(() => {
    const faults = document.documentElement.scrollWidth > innerWidth ? ['The page scrolls sideways.'] : []
    for (const { childNodes } of document.querySelectorAll('h1, h2, h3, .badge, button, .button')) {
      for (const text of [...childNodes].filter((node) => node instanceof Text)) {
        for (const { 0: word, index } of text.data.matchAll(/[^\s-]+/g)) {
          const range = new Range()
          range.setStart(text, index)
          range.setEnd(text, index + word.length)
          if (new Set([...range.getClientRects()].map(({ top }) => top)).size > 1) faults.push(word)
        }
      }
    }
    return faults
  })
}

/** Checks that a page fits two phones and a desktop. SCREENSHOTS=FOLDER keeps a picture of each, in light and dark. */
export async function checkLayout(page: Page, name: string, desktop = { width: 1000, height: 700 }) {
  for (const size of [{ width: 320, height: 640 }, { width: 390, height: 844 }, desktop]) {
    await page.setViewportSize(size)
    expect([name, size.width, await layoutFaults(page)]).toEqual([name, size.width, []])
    for (const colorScheme of process.env.SCREENSHOTS && size.width > 320 ? (['dark', 'light'] as const) : []) {
      await page.emulateMedia({ colorScheme })
      await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${size.width}-${colorScheme}.png`) })
    }
  }
}
