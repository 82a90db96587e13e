/**
 * The page's only script, which keeps it up to date and shows times in the reader's zone. All else works without it.
 * It is text and not a function, since an app's bundler may rewrite a function to call helpers that the page lacks.
 */
export const script: string = `
const main = document.querySelector('main')
const times = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium' })

function showLocalTimes(root) {
  for (const time of root.querySelectorAll('time')) time.textContent = times.format(new Date(time.dateTime))
}

// Changes only what differs, so that open rows, the focus and selected text stay as they are.
function update(old, next) {
  if (old.isEqualNode(next)) return
  if (old instanceof Text) return void (old.data = next.data)
  for (const name of old.getAttributeNames()) if (name !== 'open' && !next.hasAttribute(name)) old.removeAttribute(name)
  for (const { name, value } of next.attributes) if (name !== 'open') old.setAttribute(name, value)

  const keyOf = (node) => node.nodeName + (node.id ?? '')
  const unused = Map.groupBy(old.childNodes, keyOf)
  const children = [...next.childNodes].map((child) => {
    const kept = unused.get(keyOf(child))?.shift()
    if (kept) update(kept, child)
    return kept ?? child
  })
  for (const child of [...unused.values()].flat()) child.remove()
  let place = old.firstChild
  for (const child of children) {
    if (child === place) place = place.nextSibling
    else old.insertBefore(child, place)
  }
}

async function refresh() {
  const url = location.origin + location.pathname + location.search + '&has=' + main.dataset.version
  const response = await fetch(url, { signal: AbortSignal.timeout(30000) })
  if (response.status === 204) return
  const next = new DOMParser().parseFromString(await response.text(), 'text/html').querySelector('main[data-refresh-ms]')
  if (!next || response.status >= 500) throw new Error('The server answered ' + response.status)
  showLocalTimes(next)
  update(main, next)
}

function openTarget() {
  const row = document.getElementById(location.hash.slice(1))
  if (!(row instanceof HTMLDetailsElement)) return
  row.open = true
  row.querySelector('summary').focus()
}

showLocalTimes(main)
openTarget()
addEventListener('hashchange', openTarget)
while (main.dataset.refreshMs) {
  await new Promise((resolve) => setTimeout(resolve, Number(main.dataset.refreshMs)))
  if (!document.hidden) document.getElementById('connection').hidden = await refresh().then(() => true, () => false)
}
`
