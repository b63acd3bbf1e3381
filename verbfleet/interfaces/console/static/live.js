// Keeps a page up to date for as long as its content says `data-live`, in seconds.
import { load, swap } from "./swap.js";

const content = (page) => ["main", "sections"].map((id) => page.getElementById(id)?.outerHTML).join();

/** Replacing the content now would take something from under the reader's hands. */
function inUse() {
  const edited = [...document.querySelectorAll("main select")].some(
    (select) => select === document.activeElement || !(select.querySelector("[selected]") ?? select[0]).selected,
  );
  const typed = [...document.querySelectorAll("main input:not([type=hidden])")].some(
    (input) => input.value !== input.defaultValue || (input === document.activeElement && input.type === "date"),
  );
  return edited || typed || !getSelection().isCollapsed || document.querySelector("main :active");
}

async function follow() {
  let last = content(document);
  for (let round = 0; document.getElementById("main").dataset.live; round++) {
    const seconds = Math.min(document.getElementById("main").dataset.live, 0.25 * 2 ** round);
    await new Promise((resume) => setTimeout(resume, seconds * 1000));
    const found = document.hidden ? null : await load(location.href);
    if (found?.response.redirected) return location.reload();
    if (found && !found.response.ok) document.getElementById("offline").hidden = false;
    else if (found && content(found.page) !== last && !inUse()) {
      last = content(found.page);
      swap(found.page);
    }
  }
}

follow();
