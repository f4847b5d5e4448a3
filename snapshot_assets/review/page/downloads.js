// RIS and CSV of some works, for someone who has only this page.

const authorsOf = (work) => work.authors?.split("; ") ?? [];
const workUrl = (work) => `https://openalex.org/${work.id}`;

function risOf(works) {
  const record = (work) => [
    ["TY", work.ris_type], ["TI", work.title], ...authorsOf(work).map((name) => ["AU", name]), ["PY", work.year],
    ["T2", work.venue], ["VL", work.volume], ["IS", work.issue], ["SP", work.first_page], ["EP", work.last_page],
    ["AB", work.abstract], ["DO", work.doi], ["PM", work.pmid], ["UR", work.oa_url?.replaceAll(";", "%3B")], ["UR", workUrl(work)],
    ["N1", (work.is_retracted ? "RETRACTED. " : "") + (work.isKeypaper ? "Keypaper." : `Rank ${work.rank} (${work.found_by}). ${work.reason}`)],
    ["AN", work.id], ["DB", "OpenAlex"], ["ER", ""],
  ].filter(([, value]) => value != null).map(([tag, value]) => `${tag}  - ${String(value).replace(/ *(?:[\t\r\n\u2028\u2029] *)+/g, " ")}\r\n`).join("");
  return works.map((work) => `${record(work)}\r\n`);
}

const CSV_COLUMNS = [
  "rank", "id", "decision", "title", "authors", "year", "venue", "doi", "pmid", "found_by", "reason", "score", "is_retracted",
  "likely_duplicate_of", "type", "cited_by_count", "volume", "issue", "first_page", "last_page", "oa_url", "abstract",
];
const ID_COLUMNS = ["id", "likely_duplicate_of"];

function csvOf(works) {
  // A spreadsheet would run text that starts as a formula does, and garble accents without the byte order mark.
  const cell = (value) => (typeof value === "string" ? `"${value.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"` : value ?? "");
  const row = (work) => CSV_COLUMNS.map((name) => cell(work[name] && ID_COLUMNS.includes(name) ? workUrl({ id: work[name] }) : work[name]));
  return ["\ufeff", ...[CSV_COLUMNS, ...works.map(row)].map((cells) => `${cells.join(",")}\n`)];
}

function download(name, type, parts) {
  const href = URL.createObjectURL(new Blob(parts, { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
