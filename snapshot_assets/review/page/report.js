// The table and the details panel, tied to the graph. Text from data only ever becomes a text node.

const PAGE_ROWS = 100;
const AUTHORS_SHOWN = 6;
const MOST_NAMED_LATER = 20;
const byId = (id) => document.getElementById(id);
const number = (value) => value?.toLocaleString("en") ?? "";
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child || child === 0));
  return made;
}

function loadWorks({ works: columns, links: [sources, targets], keypapers }) {
  // A work is a place in the columns, so that tens of thousands cost little until they are shown.
  class Work {
    constructor(place) {
      Object.assign(this, { place, isKeypaper: place < keypapers, cites: [], citers: [], letter: "" });
    }
    get heading() { return this.title ?? `${this.id} (no title)`; }
    get label() { return this.authors ? `${this.authors.split(/[,;]/, 1)[0].slice(0, 24)} ${this.year ?? ""}${this.letter}`.trim() : this.id; }
    get keypapers() { return columns.keypapers[this.place].map((place) => works[place]); }
  }
  for (const [name, values] of Object.entries(columns)) {
    if (!(name in Work.prototype)) Object.defineProperty(Work.prototype, name, { get() { return values[this.place]; } });
  }
  const works = columns.id.map((_, place) => new Work(place));
  sources.forEach((source, i) => {
    works[source].cites.push(works[targets[i]]);
    works[targets[i]].citers.push(works[source]);
  });
  const namesakes = new Map();
  for (const work of works.slice(0, keypapers)) namesakes.set(work.label, [...namesakes.get(work.label) ?? [], work]);
  for (const group of namesakes.values()) {
    if (group.length > 1) group.forEach((work, i) => { work.letter = i < 26 ? (10 + i).toString(36) : `-${i + 1}`; });
  }
  return works;
}

const data = JSON.parse(byId("data").textContent);
const works = loadWorks(data);
const keypapers = works.slice(0, data.keypapers);
const graph = new CitationGraph(byId("graph"), works, keypapers, (work) => {
  select(work);
  showRow(work);
});

const badge = (kind, text = kind) => element("span", { className: `badge ${kind}` }, text);
const flags = (work) => [work.is_retracted && badge("retracted"), work.likely_duplicate_of && badge("duplicate", "likely duplicate")];

function byline(work) {
  const names = work.authors?.split("; ", AUTHORS_SHOWN + 1) ?? [];
  return [names.fill("…", AUTHORS_SHOWN).join("; "), work.venue].filter(Boolean).join(" · ");
}

const COLUMNS = [
  { name: "Rank", key: "rank", numeric: true, ascending: true },
  { name: "Title", key: "heading", ascending: true, wide: true, cell: (work) => [...flags(work), work.heading, element("small", {}, byline(work))] },
  { name: "Year", key: "year", numeric: true, cell: (work) => [work.year] },
  { name: "Type", key: "type", ascending: true, cell: (work) => [work.type] },
  { name: "Found", key: "found_by", ascending: true, cell: (work) => [badge(work.kind, work.found_by ?? "keypaper")] },
  works.some((work) => work.round > 1) && { name: "Round", key: "round", numeric: true, ascending: true },
  { name: "Text", key: "text_percentile", numeric: true, cell: (work) => [work.text_percentile !== null && `${work.text_percentile}%`] },
  { name: "Links", key: "direct_links", numeric: true },
  { name: "Co-cited", key: "co_citations", numeric: true },
  { name: "Shared", key: "shared_references", numeric: true },
  { name: "Citations", key: "cited_by_count", numeric: true },
].filter(Boolean);
const ofKind = (...kinds) => (work) => kinds.includes(work.kind);
const SUBSETS = {
  all: () => true,
  candidates: (work) => !work.isKeypaper,
  citing: ofKind("citing", "both"),
  cited: ofKind("cited", "both"),
  both: ofKind("both"),
  indirect: ofKind("indirect"),
  keypaper: ofKind("keypaper"),
  retracted: (work) => work.is_retracted,
  duplicates: (work) => work.likely_duplicate_of,
};
const FILTERS = ["search", "from-year", "to-year", "show"].map(byId);
const table = { column: COLUMNS[0], ascending: true, page: 0, rows: [], selected: null, filter: "", printing: false };

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[‐-―]/g, "-").toLowerCase();
const searchText = (work) => (work.searchText ??= folded(
  [work.title, work.authors, work.venue, work.type, work.doi, work.id, work.pmid && `pmid:${work.pmid}`].join(" "),
));
const within = (from, to) => (work) => work.year !== null && work.year >= (from || 0) && work.year <= (to || Infinity);

// 2012 or 2010-2015 asks for the year alone. Any other word, or text in quotes, may stand anywhere.
function termTest(term) {
  const years = /^(1[5-9]\d\d|20\d\d)(?:(-|\.\.)(\d{4})?)?$/.exec(term);
  if (years) return within(years[1], years[2] ? years[3] : years[1]);
  const text = term.replaceAll('"', "");
  return (work) => searchText(work).includes(text);
}

function filterWorks() {
  const [text, from, to, subset] = FILTERS.map((control) => control.value.trim());
  const terms = folded(text).replace(/https?:\/\/(?:dx\.)?(doi|openalex)\.org\/|doi:|pmid:?\s+/g, "").match(/"[^"]*"?|\S+/g) ?? [];
  const tests = [SUBSETS[subset], ...(from || to ? [within(from, to)] : []), ...terms.map(termTest)];
  table.rows = works.filter((work) => tests.every((test) => test(work)));
  table.filter = [text && `“${text}”`, from && `from ${from}`, to && `to ${to}`, subset !== "all" && byId("show").selectedOptions[0].text]
    .filter(Boolean).join(", ");
  graph.highlight({ matching: table.rows.length < works.length ? new Set(table.rows) : null });
  sortWorks();
}

function setFilter(...values) {
  FILTERS.forEach((control, i) => { control.value = values[i]; });
  filterWorks();
}

function sortWorks() {
  const { key, numeric } = table.column;
  const compare = numeric ? (a, b) => a - b : new Intl.Collator("en").compare;
  const sign = table.ascending ? 1 : -1;
  table.rows.sort((a, b) => (a[key] === null) - (b[key] === null) || sign * compare(a[key], b[key]) || a.place - b.place);
  for (const column of COLUMNS) {
    column.header.setAttribute("aria-sort", column !== table.column ? "none" : table.ascending ? "ascending" : "descending");
  }
  turnTo(0);
}

function turnTo(page) {
  table.page = page;
  const start = table.printing ? 0 : page * PAGE_ROWS;
  const rows = table.printing ? table.rows : table.rows.slice(start, start + PAGE_ROWS);
  byId("works").tBodies[0].replaceChildren(...rows.map(tableRow));
  byId("works").style.marginBottom = byId("works").parentElement.scrollTop = 0;
  const keys = table.rows.filter(SUBSETS.keypaper).length;
  const range = rows.length ? `${number(start + 1)}–${number(start + rows.length)} of ${number(table.rows.length)}` : "No work matches";
  const shares = keys && keys < table.rows.length ? ` (${counted(table.rows.length - keys, "candidate")} and ${counted(keys, "keypaper")})` : "";
  byId("matches").textContent = `${range}${shares}${table.filter && ` · Filter: ${table.filter}`}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = start + PAGE_ROWS >= table.rows.length;
  byId("download-ris").disabled = byId("download-csv").disabled = !rows.length;
}

function tableRow(work) {
  const cells = COLUMNS.map(({ name, key, numeric, wide, cell }) => {
    const made = element("td", { className: numeric ? "number" : wide ? "wide" : "" }, ...(cell ? cell(work) : [number(work[key])]));
    if (numeric) made.dataset.label = name;
    return made;
  });
  return element("tr", { work, className: work === table.selected ? "selected" : "", tabIndex: 0 }, ...cells);
}

function onRowKey(event) {
  const row = event.target;
  const action = { Enter: () => row.click(), " ": () => row.click(), ArrowDown: () => row.nextSibling?.focus(), ArrowUp: () => row.previousSibling?.focus() }[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

function onRowClick(event) {
  const row = event.target.closest("tr");
  if (event.detail && !getSelection().isCollapsed && getSelection().containsNode(row, true)) return; // text is being marked, to copy it
  select(row.work);
  showNode(row.work);
  byId("graph").scrollIntoView({ block: "nearest" });
  if (row.getBoundingClientRect().bottom > innerHeight) liftRow(row);
}

// Scrolls the table, so that this row stands right under its heading, and so nearest to the graph.
function liftRow(row) {
  const [list, frame] = [byId("works"), byId("works").parentElement];
  const below = list.getBoundingClientRect().bottom - row.getBoundingClientRect().top + list.tHead.offsetHeight;
  list.style.marginBottom = `${frame.scrollHeight > frame.clientHeight ? Math.max(0, frame.clientHeight - below) : 0}px`;
  frame.scrollTop += row.getBoundingClientRect().top - frame.getBoundingClientRect().top - list.tHead.offsetHeight - 1;
}

function showRow(work) {
  if (!table.rows.includes(work)) setFilter("", "", "", "all");
  const place = table.rows.indexOf(work);
  turnTo(Math.floor(place / PAGE_ROWS));
  const row = byId("works").tBodies[0].rows[place % PAGE_ROWS];
  liftRow(row);
  // Where the details stand under the graph, they are what a tap should show.
  const stacked = byId("details").offsetTop > byId("graph").offsetTop;
  (stacked ? byId("details") : row).scrollIntoView({ block: "nearest" });
}

function showNode(work) {
  if (!graph.nodes.has(work)) drawGraph();
  graph.centre(work);
}

function select(work) {
  table.selected = work;
  for (const row of byId("works").tBodies[0].rows) row.classList.toggle("selected", row.work === work);
  graph.highlight({ selected: work });
  byId("details").replaceChildren(element("div", {}, ...details(work)));
  byId("details").scrollTop = 0;
}

function details(work) {
  const outside = (text, href) => element("a", { href, target: "_blank", rel: "noopener" }, text);
  const inside = (other) => element("button", { className: "link", title: other.heading, onclick: () => {
    select(other);
    showNode(other);
    showRow(other);
    byId("details").focus({ preventScroll: true });
  } }, element("b", {}, other.label), ` ${other.title ?? ""}`);
  const named = (id) => {
    const other = works.find((one) => one.id === id);
    return other ? inside(other) : element("p", {}, outside(id, workUrl({ id })), " (not on this page)");
  };
  const part = (name, ...content) => element("div", {}, element("h4", {}, name), ...content);
  const origins = (name, noun, list, show) => list.length > 0 && part(
    `${name} ${work.round > 1 && list.length === MOST_NAMED_LATER ? "at least " : ""}${counted(list.length, noun)}`, ...list.map(show),
  );
  return [
    badge(work.kind, work.isKeypaper ? "keypaper" : `rank ${number(work.rank)} · ${work.found_by}`),
    ...flags(work),
    element("h3", {}, work.heading),
    element("small", {}, [byline(work), work.year].filter(Boolean).join(" · ")),
    element("p", { className: "links" },
      outside(work.id, workUrl(work)),
      work.doi && outside(work.doi, `https://doi.org/${work.doi.split("/").map(encodeURIComponent).join("/")}`),
      work.pmid && outside(`PMID ${work.pmid}`, `https://pubmed.ncbi.nlm.nih.gov/${encodeURIComponent(work.pmid)}`),
      /^https?:\/\//.test(work.oa_url) && outside("Open access", work.oa_url)),
    work.reason && part("Why this rank", element("p", {}, work.reason)),
    work.likely_duplicate_of && part("Likely the same study as", named(work.likely_duplicate_of)),
    origins("Reached by way of", "work", work.via?.split(" ") ?? [], named),
    origins("Found through", "keypaper", work.keypapers, inside),
    work.abstract && part("Abstract", element("p", {}, work.abstract)),
  ];
}

function drawGraph() {
  const view = byId("view").value;
  const drawn = graph.show(view);
  byId("drawn").textContent = view === "discs"
    ? `Each candidate lies around one keypaper that led to it, the best nearest. Lines are citations between keypapers (up to ${MOST_KEYPAPER_LINKS}) and of the selected work (up to ${MOST_SELECTED_LINKS}).`
    : `${drawn < works.length ? `${number(drawn)} of ${number(works.length)} works: the best ranked and their keypapers. ` : ""}An arrow points to the cited work.`;
}

function setPrinting(printing) {
  if (printing === table.printing) return;
  table.printing = printing;
  turnTo(table.page);
  if (printing) graph.drawWholeNow();
}

async function copyMethods() {
  getSelection().selectAllChildren(byId("methods-text"));
  const copied = document.execCommand("copy") || await navigator.clipboard?.writeText(byId("methods-text").innerText).then(() => true, () => false);
  byId("copied").textContent = copied ? "Copied" : "The text is selected: press Ctrl+C to copy it";
  if (copied) setTimeout(() => { byId("copied").textContent = ""; }, 4000);
}

function start() {
  const headers = COLUMNS.map((column) => {
    const onclick = () => {
      table.ascending = column === table.column ? !table.ascending : Boolean(column.ascending);
      table.column = column;
      sortWorks();
    };
    return (column.header = element("th", { className: column.numeric ? "number" : "", onclick }, element("button", {}, column.name)));
  });
  byId("works").tHead.append(element("tr", {}, ...headers));
  byId("works").tBodies[0].addEventListener("click", onRowClick);
  byId("works").tBodies[0].addEventListener("keydown", onRowKey);

  const view = byId("view");
  view.hidden = works.length <= NETWORK_HOLDS;
  if (!view.hidden) view.add(new Option(`${number(works.length)} works, by keypaper`, "discs"));
  view.add(new Option("The best ranked, as a network", "network"));
  if (keypapers.length > READABLE_DISCS) view.value = "network";
  view.addEventListener("change", drawGraph);
  for (const control of FILTERS) control.addEventListener("input", filterWorks);
  const clicks = {
    previous: () => turnTo(table.page - 1),
    next: () => turnTo(table.page + 1),
    fit: () => graph.fit(),
    "zoom-in": () => graph.zoomBy(1.5),
    "zoom-out": () => graph.zoomBy(1 / 1.5),
    "download-ris": () => download("works.ris", "application/x-research-info-systems", risOf(table.rows)),
    "download-csv": () => download("works.csv", "text/csv", csvOf(table.rows)),
    copy: copyMethods,
    years: (event) => {
      const bar = event.target.closest("[data-from]");
      if (!bar) return;
      setFilter("", bar.dataset.from, bar.dataset.to, "candidates");
      byId("works-section").scrollIntoView({ block: "nearest" });
    },
  };
  for (const [id, action] of Object.entries(clicks)) byId(id)?.addEventListener("click", action);
  addEventListener("beforeprint", () => setPrinting(true));
  addEventListener("afterprint", () => setPrinting(false));
  matchMedia("print").addEventListener("change", (media) => setPrinting(media.matches));
  // After Back, the browser fills the controls in again, and fires no event of theirs.
  const filledIn = () => FILTERS.map((control) => control.value).join();
  const atFirst = filledIn();
  addEventListener("pageshow", (event) => event.persisted || setTimeout(() => filledIn() !== atFirst && filterWorks()));

  drawGraph();
  filterWorks();
  select(works[keypapers.length] ?? works[0]);
}

start();
