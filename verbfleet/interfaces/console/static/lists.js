// A list always ends in an empty item to fill in. Emptying an item removes it.

document.addEventListener("input", ({ target }) => {
  const list = target.parentElement;
  if (!list.matches(".items") || target !== list.lastElementChild || !target.value) return;
  const item = target.cloneNode(true);
  const number = list.children.length + 1;
  item.value = "";
  item.id = `${target.name}-${number}`;
  item.ariaLabel = `${list.firstElementChild.labels[0].textContent}, item ${number}`;
  list.append(item);
});
