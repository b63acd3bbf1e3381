// Replaces a page's content with a newer rendering, keeping the focus and what was scrolled or opened.

const byId = (id) => document.getElementById(id);
let shown = location.pathname + location.search;

/** The page that a request leads to, or null if the server does not answer. */
export async function load(url, options) {
  try {
    const response = await fetch(url, options);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    byId("offline").hidden = true;
    return { response, page };
  } catch {
    byId("offline").hidden = false;
    return null;
  }
}

export function swap(page) {
  const focused = document.activeElement;
  const caret = focused.selectionStart ?? null;
  const scrolled = [...document.querySelectorAll("[data-keep-scroll]")].map((e) => [e.id, e.scrollLeft, e.scrollTop]);
  const opened = [...document.querySelectorAll("details[id][open]")].map((details) => details.id);
  for (const id of ["main", "sections"]) {
    if (page.getElementById(id)) byId(id)?.replaceWith(page.getElementById(id));
  }
  document.title = page.title;
  document.dispatchEvent(new Event("swapped"));
  for (const id of opened) byId(id)?.setAttribute("open", "");
  for (const [id, left, top] of scrolled) byId(id)?.scrollTo(left, top);
  const again = byId(focused.id);
  again?.focus({ preventScroll: true });
  if (caret !== null) again?.setSelectionRange?.(caret, caret);
  revealStep(scrolled.some(([id]) => id === "canvas"));
}

/** Go to another state of this page. Says whether the server took the request. */
export async function visit(url, options, focusId) {
  byId("main").ariaBusy = "true";
  const found = await load(url, options);
  byId("main").ariaBusy = null;
  if (!found) return false;
  const { response, page } = found;
  if (!page.getElementById("sections")) {
    if (response.ok) location.assign(response.url); // The sign-in page.
    else byId("offline").hidden = false;
    return false;
  }
  if (response.ok && response.url !== location.href.split("#")[0]) history.pushState(null, "", response.url);
  shown = location.pathname + location.search;
  swap(page);
  const invalid = document.querySelector("[aria-invalid]");
  if (!response.ok) invalid?.focus();
  else if (focusId) byId(focusId)?.focus();
  return response.ok;
}

/** Scroll the graph, and only the graph, to the step that matters most. */
export function revealStep(onlySelected = false) {
  const canvas = byId("canvas");
  const wanted = onlySelected ? ["[aria-current]"] : ["[aria-current]", ".failed, .changed", ".step"];
  const step = wanted.map((selector) => canvas?.querySelector(selector)).find(Boolean);
  if (!step) return;
  const [inner, outer] = [step.getBoundingClientRect(), canvas.getBoundingClientRect()];
  if (inner.left < outer.left || inner.right > outer.right) {
    canvas.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
  }
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    canvas.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
  }
}

addEventListener("popstate", () => {
  if (shown !== location.pathname + location.search) location.reload();
});
