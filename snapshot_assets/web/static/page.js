// Every page works without this script. It adds dropping files, live progress, and screening by keyboard.
"use strict";
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const NO_SERVER = "The server does not answer.";

// Files add up, whether they are dropped or chosen. One that is too large is refused before it is sent.
function takeFiles(input) {
  const zone = input.closest(".drop"), megabytes = bytes => `${bytes / 1e6} MB`;
  let files = [...input.files];
  function show() {
    const transfer = new DataTransfer();
    files.forEach(file => transfer.items.add(file));
    input.files = transfer.files;
    one(".files", zone).replaceChildren(...files.map(file => {
      const item = element("li", { textContent: file.name });
      const onclick = () => { files = files.filter(other => other !== file); show(); input.focus(); };
      item.append(element("button", { type: "button", className: "link", textContent: "Remove", ariaLabel: `Remove ${file.name}`, onclick }));
      return item;
    }));
  }
  function add(added) {
    const refusals = [], elsewhere = all("[type=file]", input.form).flatMap(other => other === input ? [] : [...other.files]);
    for (const file of added) {
      files = files.filter(other => other.name !== file.name || other.lastModified !== file.lastModified);
      const total = [...elsewhere, ...files, file].reduce((sum, { size }) => sum + size, 0);
      if (file.size > input.dataset.fileLimit) refusals.push(`${file.name} is larger than the limit of ${megabytes(input.dataset.fileLimit)}. Export it without abstracts, or in several files.`);
      else if (total > input.dataset.formLimit) refusals.push(`With ${file.name}, the files are together larger than the limit of ${megabytes(input.dataset.formLimit)}.`);
      else files.push(file);
    }
    one(`#${input.id}-refusal`).replaceChildren(...refusals.map(textContent => element("p", { textContent })));
    input.ariaInvalid = refusals.length ? "true" : null;
    show();
  }
  input.addEventListener("change", () => add([...input.files]));
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  for (const name of ["dragleave", "drop"]) zone.addEventListener(name, () => zone.classList.remove("over"));
  // A file that is dropped beside the zones goes to the first, where the browser would leave the page for it.
  addEventListener("dragover", event => event.dataTransfer.types.includes("Files") && event.preventDefault());
  addEventListener("drop", event => {
    if (!event.dataTransfer.files.length || (event.target.closest(".drop") ?? one(".drop")) !== zone) return;
    event.preventDefault();
    add([...event.dataTransfer.files]);
  });
}

// What is typed into a new review's form outlasts a reload.
function rememberTyping(form) {
  const fields = all("input:not([type=file]), textarea", form), state = field => /checkbox|radio/.test(field.type) ? "checked" : "value";
  const typed = JSON.parse(sessionStorage.typed ?? "[]");
  if (typed.length === fields.length) fields.forEach((field, at) => { field[state(field)] = typed[at]; });
  form.addEventListener("input", () => { sessionStorage.typed = JSON.stringify(fields.map(field => field[state(field)])); });
  form.addEventListener("submit", () => sessionStorage.removeItem("typed"));
}

async function followProgress(section) {
  const phase = one("#phase"), bar = one("progress"), say = text => { if (phase.textContent !== text) phase.textContent = text; };
  for (let turn = 0; ; turn++) {
    try {
      const answer = await fetch(section.dataset.address);
      if (answer.status >= 500) throw new Error();
      const progress = answer.ok && await answer.json();
      if (!progress.running) return location.reload();
      say(progress.text);
      if (progress.share === null) bar.removeAttribute("value"); else bar.value = progress.share;
    } catch {
      say(`${NO_SERVER} Nothing is lost: the search goes on when the server is started again.`);
    }
    await new Promise(resolve => setTimeout(resolve, turn < 30 ? 80 : 1000));
  }
}

function screenByKeyboard(list) {
  const unsaved = one("#unsaved"), failed = new Set(), saving = new Map();
  let current, loading, keys = Promise.resolve();

  function moveTo(candidate, scroll = true) {
    if (!candidate) return;
    current?.classList.remove("current");
    (current = candidate).classList.add("current");
    if (scroll) {
      current.focus({ preventScroll: true });
      scrollBy(0, current.getBoundingClientRect().top - one(".bar").offsetHeight - 8);
      if (all(".current ~ .candidate").length < 10) loadMore();
    }
  }

  function loadMore() {
    const link = one("#later");
    return loading ??= link && fetch(link.href).then(answer => answer.text()).then(text => {
      const page = new DOMParser().parseFromString(text, "text/html");
      list.append(...one("#candidates", page).children);
      one("#more").replaceWith(one("#more", page));
    }).catch(() => {}).finally(() => { loading = null; });
  }

  function count(candidate, change) {
    const figure = one(`[data-tally=${candidate.dataset.decision || "undecided"}]`);
    figure.textContent = (Number(figure.textContent.replaceAll(",", "")) + change).toLocaleString("en");
  }

  // A decision is shown only once the server has it on its disk.
  async function save(candidate, decision) {
    const form = one("form", candidate), rank = form.elements.rank.value;
    try {
      const request = { method: "POST", body: new URLSearchParams({ rank, decision }), headers: { Accept: "application/json" }, keepalive: true };
      const answer = await fetch(form.action, request).catch(() => { throw new Error(NO_SERVER); });
      if (!answer.ok) {
        const page = new DOMParser().parseFromString(await answer.text(), "text/html");
        throw new Error(one("#problem", page)?.textContent ?? "Reload the page.");
      }
      count(candidate, -1);
      candidate.dataset.decision = decision === "clear" ? "" : decision;
      count(candidate, 1);
      all("[aria-pressed]", form).forEach(button => { button.ariaPressed = button.value === decision; });
      one("#saved").textContent = `Saved: work ${rank} is ${decision === "clear" ? "undecided" : `${decision}d`}.`;
      failed.delete(rank);
    } catch (error) {
      if (!failed.size || failed.has(rank)) moveTo(candidate);
      failed.add(rank);
      one("#saved").textContent = "";
      unsaved.dataset.cause = error.message;
    }
    unsaved.textContent = `Not saved: work ${[...failed].join(", ")}. ${unsaved.dataset.cause} Earlier decisions are safe. Decide again when it works.`;
    unsaved.hidden = !failed.size;
  }

  function decide(candidate, decision) {
    const saved = Promise.resolve(saving.get(candidate)).then(() => save(candidate, decision));
    saving.set(candidate, saved);
    saved.then(() => saving.get(candidate) === saved && saving.delete(candidate));
    if (decision !== "clear") return moveOn(candidate);
  }

  async function moveOn(candidate) {
    if (!candidate.nextElementSibling) await loadMore();
    moveTo(candidate.nextElementSibling);
  }

  function press(key) {
    const decision = { i: "include", e: "exclude", u: "clear" }[key], rank = one("form", current).elements.rank.value;
    if (decision) return decide(current, decision);
    if (key === "j") return moveOn(current);
    if (key === "r") return Promise.all(saving.values()).then(() => failed.size || one("#results").click());
    if (key === "k" && current.previousElementSibling) moveTo(current.previousElementSibling);
    else if (key === "k" && one("#earlier")) location = `${one("#earlier").href}#last-before-${rank}`;
  }

  list.addEventListener("submit", event => {
    event.preventDefault();
    decide(event.target.closest(".candidate"), event.submitter.value);
  });
  list.addEventListener("focusin", event => moveTo(event.target.closest(".candidate"), false));
  addEventListener("keydown", event => {
    if (!one("#keys").checked || event.ctrlKey || event.metaKey || event.altKey) return;
    // Each key waits for the one before it, or it would land on the wrong work while more are being loaded.
    const key = event.key.toLowerCase();
    if (!event.repeat || key === "j" || key === "k") keys = keys.then(() => press(key));
  });
  addEventListener("beforeunload", event => failed.size && event.preventDefault());
  one(".keys").hidden = false;
  const before = location.hash.match(/^#last-before-(\d+)$/)?.[1];
  const wanted = before && (one(`#candidate-${before}`)?.previousElementSibling ?? list.lastElementChild);
  moveTo(wanted || list.firstElementChild, Boolean(wanted));
  current.focus({ preventScroll: true });
}

all(".drop input").forEach(takeFiles);
for (const form of all("form:has(.drop)")) {
  form.addEventListener("submit", () => { all("button", form).at(-1).textContent = "Sending…"; });
}
if (one("#progress")) followProgress(one("#progress"));
if (one(".candidate")) screenByKeyboard(one("#candidates"));
if (one("form[action='/']")) rememberTyping(one("form[action='/']"));
for (const time of all("time")) {
  time.textContent = new Date(time.dateTime).toLocaleString("en-GB", { weekday: "long", day: "numeric", month: "long", hour: "2-digit", minute: "2-digit", timeZoneName: "short" });
}
