// Shows the nodes that match the editor's search, the best first. Enter adds that one.

const byId = (id) => document.getElementById(id);

async function search(field) {
  const words = field.value.trim();
  const found = words ? await (await fetch(`${field.dataset.source}?${new URLSearchParams({ words })}`)).json() : [];
  if (!field.isConnected || field.value.trim() !== words) return;
  const buttons = found.flatMap((id) => byId(`add-${id}`)?.cloneNode(true) ?? []);
  for (const button of buttons) {
    button.removeAttribute("id");
    button.firstElementChild.firstChild.textContent = button.value.replace("add:", "");
  }
  byId("found").replaceChildren(...buttons);
  byId("nodes").classList.toggle("searched", Boolean(words));
  byId("no-nodes").hidden = !words || buttons.length > 0;
}

document.addEventListener("input", ({ target }) => target.matches(".catalog #search") && search(target));

document.addEventListener("keydown", async (event) => {
  if (!event.target.matches(".catalog #search") || event.key !== "Enter") return;
  event.preventDefault();
  await search(event.target);
  byId("found").firstElementChild?.click();
});
