// Posts the editor's form in the background, so that nothing typed is lost whatever is pressed next.
import { visit } from "./swap.js";

const editor = () => document.getElementById("editor");
let unapplied = false;
let sending = false;

async function send(action = "") {
  if (sending) return false;
  const body = new FormData(editor());
  body.set("do", action);
  sending = true;
  const taken = await visit(editor().action, { method: "POST", body }, /^(add|select|remove)/.test(action) && "side");
  sending = false;
  unapplied &&= !taken;
  if (taken && action.startsWith("add")) document.querySelector("#side [aria-invalid]")?.focus();
  return taken;
}

document.addEventListener("submit", async (event) => {
  const button = event.submitter;
  const leaves = button?.hasAttribute("data-leaves");
  if (event.target !== editor() || (leaves && !unapplied && !sending)) return;
  event.preventDefault();
  // Applying first gives the change an address, so Back from the next page returns to it.
  if ((await send(leaves ? "" : button?.value)) && leaves) document.getElementById(button.id)?.click();
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("#editor a[data-step]");
  if (link && unapplied) {
    event.preventDefault();
    send(`select:${link.dataset.step}`);
  }
});

document.addEventListener("input", (event) => {
  if (event.target.name && event.target.closest("#editor")) unapplied = true;
});

// Arrow keys change a closed list at each press, so from the keyboard a choice is applied by Enter.
let byKeyboard = false;
document.addEventListener("pointerdown", () => (byKeyboard = false));
document.addEventListener("keydown", (event) => {
  byKeyboard = true;
  if (event.key === "Enter" && unapplied && event.target.matches("#editor select")) {
    event.preventDefault();
    send();
  }
});

document.addEventListener("change", (event) => {
  if (event.target.matches("#editor [data-applies]") && (event.target.type === "file" || !byKeyboard)) send();
});

// The answer replaces the form, and would drop whatever was typed meanwhile.
document.addEventListener("beforeinput", (event) => sending && event.preventDefault());

addEventListener("beforeunload", (event) => unapplied && event.preventDefault());
