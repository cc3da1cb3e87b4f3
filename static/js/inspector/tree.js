// The state's tree loads as it opens, and keeps its branches open from one step to the next.

import { complain, read } from "./view.js";

const choices = new Map();

function source(button) {
  const { path, start = "", end = "" } = button.dataset;
  return `${button.closest(".tree").dataset.source}&branch=${path}&start=${start}&end=${end}`;
}

async function setOpen(button, isOpen) {
  button.ariaExpanded = String(isOpen);
  const list = button.parentElement.lastElementChild;
  if (!isOpen || list.childElementCount) return;
  try {
    list.innerHTML = await read(source(button));
    restore(list);
  } catch (error) {
    button.ariaExpanded = "false";
    complain(error);
  }
}

async function showMore(button) {
  const item = button.parentElement;
  button.disabled = true;
  try {
    item.insertAdjacentHTML("afterend", await read(source(button)));
    item.nextElementSibling.querySelector("a").focus({ preventScroll: true });
    item.remove();
  } catch (error) {
    button.disabled = false;
    complain(error);
  }
}

function restore(root) {
  for (const button of root.querySelectorAll(".tree [aria-expanded]")) {
    const wanted = choices.get(button.dataset.path);
    if (wanted !== undefined && String(wanted) !== button.ariaExpanded) setOpen(button, wanted);
  }
  const chosen = new URLSearchParams(location.search).get("path");
  for (const link of root.querySelectorAll(".tree a")) {
    link.ariaCurrent = new URL(link.href).searchParams.get("path") === chosen ? "true" : null;
  }
}

document.addEventListener("inspector:shown", () => restore(document));
document.addEventListener("click", ({ target }) => {
  if (target.matches(".tree .more")) showMore(target);
  if (!target.matches(".tree [aria-expanded]")) return;
  choices.set(target.dataset.path, target.ariaExpanded !== "true");
  setOpen(target, choices.get(target.dataset.path));
});
