// Posts the editor's form in the background, so that nothing typed is lost whatever is pressed next.
import { load, swap, visit } from "./swap.js";

const FOLLOW_MS = 1000;
const editor = () => document.getElementById("editor");
let unapplied = false;
let waiting = 0;
let queue = Promise.resolve();

/** What is pressed or chosen while an answer is awaited is sent after it, with the form that it brings. */
function send(action = "") {
  const files = [...new FormData(editor())].filter(([, value]) => value.name);
  for (const input of editor().querySelectorAll("[type=file]")) input.value = "";
  waiting++;
  queue = queue.then(() => post(action, files)).finally(() => waiting--);
  return queue;
}

async function post(action, files) {
  if (!editor()) return false;
  const body = new FormData(editor());
  for (const [name, file] of files) body.set(name, file);
  body.set("do", action);
  const taken = await visit(editor().action, { method: "POST", body }, /^(add|select|remove)/.test(action) && "side");
  unapplied &&= !taken;
  // A refused change still keeps its file, at a new address.
  if (!taken && editor()) history.replaceState(null, "", editor().action);
  if (taken && action.startsWith("add")) document.querySelector("#side [aria-invalid], .query textarea")?.focus();
  return taken;
}

document.addEventListener("submit", async (event) => {
  const button = event.submitter;
  const leaves = button?.hasAttribute("data-leaves");
  if (event.target !== editor() || (leaves && !unapplied && !waiting)) return;
  event.preventDefault();
  // Applying first gives the change an address, so Back from the next page returns to it.
  if ((await send(leaves ? "" : button?.value)) && leaves) document.getElementById(button.id)?.click();
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("#editor a[data-step]");
  if (link && (unapplied || waiting)) {
    event.preventDefault();
    send(`select:${link.dataset.step}`);
  }
});

document.addEventListener("input", ({ target }) => {
  if (!target.name || target.name === "place" || !target.closest("#editor")) return;
  unapplied = true;
  if (target.closest("#side")) document.getElementById("step-preview")?.classList.add("stale");
});

// Arrow keys change a closed list at each press, so from the keyboard a choice is applied by Enter.
let byKeyboard = false;
document.addEventListener("pointerdown", () => (byKeyboard = false));
document.addEventListener("keydown", (event) => {
  byKeyboard = true;
  if (event.key !== "Enter" || !event.target.closest("#editor #side")) return;
  if (event.ctrlKey || event.metaKey) {
    event.preventDefault();
    send("preview");
  } else if (unapplied && event.target.matches("select")) {
    event.preventDefault();
    send();
  }
});

document.addEventListener("change", ({ target }) => {
  const applies = target.matches("#editor [data-applies], #editor .side:has(#step-preview) select");
  if (applies && (target.type === "file" || !byKeyboard)) send();
});

// The answer replaces the form, and would drop whatever was typed meanwhile.
document.addEventListener("beforeinput", (event) => waiting && event.preventDefault());

addEventListener("beforeunload", (event) => unapplied && event.preventDefault());

/** Shows a check's or a preview's result once its job has ended, unless that would drop what was typed. */
async function follow() {
  const form = editor();
  const isIdle = () => editor() === form && !unapplied && !waiting;
  if (form.hasAttribute("data-pending") && isIdle()) {
    const found = await load(form.action);
    if (found?.page.querySelector("#editor:not([data-pending])") && isIdle()) swap(found.page);
  }
  if (editor()) setTimeout(follow, FOLLOW_MS);
}

if (editor()) setTimeout(follow, FOLLOW_MS);
