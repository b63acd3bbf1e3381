// A query's text area, over a copy of its text that is coloured and has its fault underlined.
// The text area stays the browser's own, with its undo, selection and spoken name.
// Prism 1.30.0, under prism/ with its licence, splits the text into tokens.

const PAUSE_MS = 400;
const byId = (id) => document.getElementById(id);

/** The text as [piece, token type] pairs. */
function tokens(text) {
  const flat = (token) => (typeof token === "string" ? token : [token.content].flat().map(flat).join(""));
  return Prism.tokenize(text, Prism.languages.sql).map((token) => [flat(token), token.type ?? ""]);
}

/** Where the fault's word starts and ends. The server counts characters, and a string UTF-16 units. */
function faultRange(text) {
  const { line, column } = byId("query-fault")?.dataset ?? {};
  if (!line) return [0, 0];
  const lines = text.split("\n");
  const before = [...lines.slice(0, line - 1), [...(lines[line - 1] ?? "")].slice(0, column - 1).join("")];
  const start = Math.min(before.join("\n").length, text.trimEnd().length - 1);
  return [start, start + (text.slice(start).match(/^(?:"[^"]*"|[\p{L}\p{N}_.$])+/u)?.[0].length ?? 1)];
}

function paint(area) {
  if (!area.previousElementSibling) {
    area.before(Object.assign(document.createElement("pre"), { ariaHidden: "true" }));
  }
  const [start, end] = area.dataset.check ? faultRange(area.value) : [0, 0];
  const spans = [];
  let at = 0;
  for (const [text, type] of tokens(`${area.value}\n`)) {
    const cuts = [0, start - at, end - at, text.length].map((cut) => Math.min(Math.max(cut, 0), text.length));
    for (const part of [0, 1, 2].filter((part) => cuts[part] < cuts[part + 1])) {
      const span = document.createElement(part === 1 ? "mark" : "span");
      spans.push(Object.assign(span, { className: `sql-${type}`, textContent: text.slice(cuts[part], cuts[part + 1]) }));
    }
    at += text.length;
  }
  area.previousElementSibling.replaceChildren(...spans);
}

function showFault(area, { message = "", line = "", column = "" }) {
  const fault = byId("query-fault");
  fault.textContent = message;
  Object.assign(fault.dataset, { line: line ?? "", column: column ?? "" });
  area.ariaInvalid = message ? "true" : null;
  paint(area);
}

async function check(area) {
  const sql = area.value;
  const body = new URLSearchParams({ form_key: area.form.elements.form_key.value, sql });
  try {
    const fault = sql.trim() ? await (await fetch(area.dataset.check, { method: "POST", body })).json() : {};
    if (area.isConnected && area.value === sql) showFault(area, fault);
  } catch {
    // Apply will say what is wrong.
  }
}

let timer;
document.addEventListener("input", ({ target }) => {
  if (!target.matches(".query textarea")) return;
  if (!target.dataset.check) return paint(target);
  showFault(target, {});
  clearTimeout(timer);
  timer = setTimeout(() => target.isConnected && check(target), PAUSE_MS);
});

const isPlainName = (name) => /^[\p{L}_][\p{L}\p{N}_]*$/u.test(name) && tokens(name)[0][1] !== "keyword";
const quoted = (name) => (isPlainName(name) ? name : `"${name.replaceAll('"', '""')}"`);

document.addEventListener("click", ({ target }) => {
  const { table, column } = target.closest("#tables button")?.dataset ?? {};
  if (table === undefined && column === undefined) return;
  document.querySelector(".query textarea").focus();
  // Unlike setRangeText, this can be undone.
  document.execCommand("insertText", false, column === undefined ? table : quoted(column));
});

const paintAll = () => document.querySelectorAll(".query textarea").forEach(paint);
document.addEventListener("swapped", paintAll);
paintAll();
