// Narrows the editor's catalog to the nodes that hold every word typed. Enter adds the first.

const nodes = () => [...document.querySelectorAll("#nodes button")];

document.addEventListener("input", ({ target }) => {
  if (target.id !== "search") return;
  const words = target.value.toLowerCase().split(/\s+/);
  for (const node of nodes()) {
    const text = `${node.value.replace("add:", "")} ${node.title}`.toLowerCase();
    node.hidden = !words.every((word) => text.includes(word));
  }
  document.getElementById("no-nodes").hidden = nodes().some((node) => !node.hidden);
});

document.addEventListener("keydown", (event) => {
  if (event.target.id !== "search" || event.key !== "Enter") return;
  event.preventDefault();
  const typed = event.target.value.trim().toLowerCase();
  const shown = nodes().filter((node) => !node.hidden);
  if (typed) (shown.find((node) => node.value.includes(typed)) ?? shown[0])?.click();
});
