// Every page works without scripts. These spare it reloads, and keep the reader's place.
import "./catalog.js";
import "./editor.js";
import "./job_search.js";
import "./lists.js";
import "./live.js";
import "./query.js";
import { revealStep, visit } from "./swap.js";

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-step]");
  if (link && !event.defaultPrevented && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    const target = new URL(link.getAttribute("href"), location.href);
    visit(target, {}, target.hash.slice(1));
  }
  for (const menu of document.querySelectorAll(".menu[open]")) {
    if (!menu.firstElementChild.contains(event.target)) menu.open = false;
  }
});

document.addEventListener("keydown", (event) => {
  const menu = document.querySelector(".menu[open]");
  if (menu && event.key === "Escape") {
    menu.open = false;
    menu.firstElementChild.focus();
  }
});

revealStep();
