/** The page's style sheet. Bars are placed with SVG attributes, as the policy allows no `style` attribute. */
export const style: string = `
:root {
  color-scheme: light dark;
  --page: light-dark(#f6f7f9, #101216);
  --card: light-dark(#fff, #181b21);
  --sunk: light-dark(#f3f4f7, #1f232b);
  --ink: light-dark(#1a1e25, #e7e9ed);
  --faint: light-dark(#5d6573, #9ba3b0);
  --line: light-dark(#e1e4ea, #2c313b);
  --accent: light-dark(#2f5bd7, #7fa2ff);
  --tone: var(--faint);
  --mono: ui-monospace, 'SF Mono', Menlo, Consolas, 'DejaVu Sans Mono', monospace;
}
.model, .active { --tone: var(--accent); }
.tool, .good { --tone: light-dark(#12784a, #55c793); }
.agent { --tone: light-dark(#7b45c9, #b795f5); }
.waiting { --tone: light-dark(#945b00, #e6b04f); }
.bad { --tone: light-dark(#c02f2a, #f58a82); }

* { box-sizing: border-box; margin: 0; padding: 0; }
[hidden] { display: none !important; }
body { background: var(--page); color: var(--ink); font: 0.875rem/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
main { display: grid; grid-template-columns: minmax(0, 1fr); gap: 1rem; max-width: 76rem; margin: auto; padding: 1.5rem 1rem 4rem; }
h1 { min-width: 0; overflow: hidden; font-size: 1.375rem; letter-spacing: -0.01em; }
h2 { font-size: 0.875rem; }
a { color: var(--accent); }
ul { list-style: none; }
:focus-visible { outline: 2px solid var(--accent); outline-offset: -2px; }
.faint, ::placeholder { color: var(--faint); }

.bar { display: flex; align-items: center; gap: 0.75rem; padding: 0.625rem max(1rem, 50% - 37rem); border-bottom: 1px solid var(--line); background: var(--card); }
.bar input { width: 100%; background: var(--sunk); }
.bar form { flex: 0 1 16rem; min-width: 0; }
.brand { flex: none; margin-right: auto; color: inherit; font-size: 1rem; font-weight: 700; text-decoration: none; }
.brand span { color: var(--faint); font-weight: 400; }

input, select, button, .button { padding: 0.4375rem 0.75rem; border: 1px solid var(--line); border-radius: 0.5rem; background: var(--card); color: var(--ink); font: inherit; }
select, button, .button { white-space: nowrap; text-decoration: none; cursor: pointer; }
label.button { display: flex; align-items: center; gap: 0.5rem; }
.button:hover { background: var(--sunk); }
.primary { border-color: transparent; background: #2f5bd7; color: #fff; }
.primary:focus-visible, [type='checkbox']:focus-visible { outline-offset: 2px; }
.filters, .pages, .heading, .chips { display: flex; flex-wrap: wrap; align-items: center; gap: 0.5rem; }
.filters > input { flex: 0 1 16rem; min-width: 0; }
.pages { justify-content: center; }
#end { text-align: center; }
.pages:not(:has(a)), .chips:not(:has(*)) { display: none; }
.heading > .button { margin-left: auto; }
.chips { gap: 0.25rem; }
.chip, .badge { max-width: 100%; overflow: hidden; padding: 0.0625rem 0.5rem; font-size: 0.75rem; text-overflow: ellipsis; white-space: nowrap; }
.chip { border: 1px solid var(--line); border-radius: 0.375rem; color: var(--ink); font-weight: 400; text-decoration: none; }
.chip:hover { border-color: var(--accent); }
.chip span { color: var(--faint); }
.badge { border-radius: 1rem; background: color-mix(in srgb, var(--tone) 13%, transparent); color: var(--tone); font-weight: 600; }

.card { overflow: hidden; border: 1px solid var(--line); border-radius: 0.75rem; background: var(--card); }
.empty { padding: 3rem 1rem; text-align: center; }
section.empty { display: grid; justify-items: center; gap: 1rem; }
table { width: 100%; border-collapse: collapse; }
th, td { padding: 0.625rem 1rem; text-align: left; }
thead th { color: var(--faint); font-size: 0.75rem; font-weight: 500; }
tbody th { width: 40%; max-width: 0; }
tbody tr { position: relative; border-top: 1px solid var(--line); }
tbody tr:hover, summary:hover { background: var(--sunk); }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap; }
.thread { display: block; overflow: hidden; color: inherit; font-weight: 600; text-decoration: none; text-overflow: ellipsis; white-space: nowrap; }
.thread::after { position: absolute; inset: 0; content: ''; }
th .chips { margin-top: 0.25rem; }
th .chip { position: relative; }

.figures { display: flex; flex-wrap: wrap; gap: 0.75rem 2.5rem; padding: 0.875rem 1rem; }
.figures dd { font-weight: 600; font-variant-numeric: tabular-nums; }
.rest { padding: 0.5rem 1rem; border-top: 1px solid var(--line); color: var(--faint); }
dt { color: var(--faint); font-size: 0.75rem; }
.notices a { display: flex; gap: 0.75rem; padding: 0.5rem 1rem; border-left: 3px solid var(--tone); color: inherit; text-decoration: none; }
.notices a:hover { background: var(--sunk); }
.notices b { flex: none; max-width: 60%; color: var(--tone); }
.notices b, .notices span, .name { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
.card > header { display: flex; flex-wrap: wrap; align-items: center; gap: 0.25rem 0.625rem; padding: 0.625rem 1rem; }
.card > header p { margin-left: auto; color: var(--faint); font-size: 0.75rem; }
.rewound summary { opacity: 0.65; }

details { border-top: 1px solid var(--line); scroll-margin: 30vh; }
summary { display: grid; grid-template-columns: minmax(0, 5fr) 5rem minmax(0, 5fr); align-items: center; gap: 0 1rem; padding: 0 1rem; list-style: none; cursor: pointer; }
summary::-webkit-details-marker { display: none; }
details[open] { background: var(--sunk); }
.name { padding: 0.375rem 0; color: var(--faint); }
.name:only-child { grid-column: 1 / -1; }
.name b { margin-right: 0.25rem; color: var(--ink); font-weight: 600; }
.name b::before { display: inline-block; width: 0.5rem; height: 0.5rem; margin-right: 0.5rem; border-radius: 2px; background: var(--tone); content: ''; vertical-align: 1px; }
.name i { display: inline-block; width: 1rem; height: 2.1rem; margin: -1rem 0 -0.7rem 0.2rem; border-left: 1px solid var(--line); }
.name i:nth-child(n + 7) { width: 0; margin-left: 0.125rem; }
.bad .name b { color: var(--tone); }
summary .number { color: var(--faint); font-size: 0.75rem; }
svg { width: 100%; height: 2rem; overflow: visible; fill: var(--tone); }
.outer { opacity: 0.4; }
.wait { fill: color-mix(in srgb, var(--tone) 18%, transparent); stroke: var(--tone); stroke-dasharray: 3 2; }
.facts { display: grid; grid-template-columns: 7rem minmax(0, 1fr); align-items: baseline; gap: 0.5rem 1rem; padding: 0.5rem 1rem 1rem 2rem; }
.facts dd { overflow: hidden; }
pre { padding: 0.5rem 0.75rem; border: 1px solid var(--line); border-radius: 0.5rem; background: var(--card); font: 0.8125rem/1.5 var(--mono); white-space: pre-wrap; }
dd > * + * { margin-top: 0.375rem; }
img { display: block; max-width: min(100%, 24rem); border-radius: 0.5rem; }

@media (width < 52rem) {
  input, select { font-size: 1rem; }
  .filters > input { flex: 1 1 100%; }
  .filters > select, .filters > button { flex: 1; }
  thead { display: none; }
  table, tbody { display: block; }
  tbody tr { display: flex; flex-wrap: wrap; align-items: center; gap: 0.375rem 0.75rem; padding: 0.75rem 1rem; }
  tbody tr:first-child { border-top: 0; }
  tbody th, td { max-width: 100%; padding: 0; }
  tbody th, tbody th + td { width: 100%; }
  td.number { font-size: 0.75rem; white-space: normal; }
  .card > header p { width: 100%; }
  summary { grid-template-columns: minmax(0, 1fr) auto; min-height: 2.75rem; }
  svg { grid-column: 1 / -1; height: 1rem; margin: -0.25rem 0 0.25rem; }
  .facts { grid-template-columns: minmax(0, 1fr); gap: 0.125rem; padding-left: 1rem; }
  .facts dd { margin-bottom: 0.5rem; }
}
`
