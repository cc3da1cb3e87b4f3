// The run list: searches as you type, follows the project live, moves by keyboard and picks runs to compare.

import { isNotShortcut } from "./page.js";
import { succeeded } from "./requests.js";

const byId = (id) => document.getElementById(id);
const form = byId("run-filters");
let picked = [];

if (byId("query-error")) history.replaceState(null, "", location.pathname);

function showPicks() {
  for (const box of document.querySelectorAll(".pick input")) box.checked = picked.includes(box.value);
  const bar = byId("picks");
  const text = picked.length === 1 ? `${picked[0]} and … pick one more` : picked.join(" and ");
  bar.hidden = !picked.length;
  if (bar.firstElementChild.textContent !== text) bar.firstElementChild.textContent = text;
  bar.querySelector("a").search = new URLSearchParams(picked.map((run, at) => ["ab"[at], run]));
}

function move(by) {
  const leads = [...document.querySelectorAll(".lead")];
  const current = document.activeElement.closest("tr")?.querySelector(".lead") ?? document.activeElement;
  const at = leads.indexOf(current);
  leads[at < 0 ? 0 : at + by]?.focus();
}

// The form and the live feed inside it share one queue, and both ask for the page's URL as it is when their turn comes.
form.addEventListener("htmx:config:request", (event) => {
  if (event.target !== form) return;
  const query = String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
  if (event.detail.ctx.sourceEvent.type === "input" && query === location.search.slice(1)) return event.preventDefault();
  history.replaceState(null, "", query ? `?${query}` : location.pathname);
  byId("query-error")?.remove();
  htmx.trigger(form, "htmx:abort");
});
form.addEventListener("htmx:before:request", (event) => {
  event.detail.ctx.request.action = location.href;
  if (document.hidden && event.target !== form) event.preventDefault();
});
byId("list-feed").addEventListener("htmx:after:request", ({ detail: { ctx } }) => {
  if (document.activeElement.matches("select")) ctx.select = "#results"; // An open menu would jump under the pointer.
});
form.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
  if (!succeeded(ctx)) return;
  for (const menu of form.querySelectorAll("select:not(:focus)")) menu.value = menu.querySelector("[selected]")?.value ?? "";
  showPicks();
  if (ctx.sourceEvent.type === "submit" && document.activeElement === byId("q")) move(1);
});

byId("state-form").addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

byId("results").addEventListener("change", ({ target }) => {
  picked = [...picked.filter((run) => run !== target.value), ...(target.checked ? [target.value] : [])].slice(-2);
  showPicks();
});
byId("results").addEventListener("click", ({ target }) => {
  if (target.closest("a, input") || String(getSelection())) return;
  target.closest("tr")?.querySelector(target.matches(".pick") ? "input" : ".lead")?.click();
});
byId("picks").querySelector("button").addEventListener("click", () => {
  picked = [];
  showPicks();
});

document.addEventListener("keydown", (event) => {
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (by && (event.target.matches(".lead") || (by > 0 && event.target === byId("q")))) {
    event.preventDefault();
    move(by);
  }
  if (isNotShortcut(event)) return;
  if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
  if (event.key === "x") event.target.closest("tr")?.querySelector(".pick input")?.click();
  if (event.key === "c" && picked.length) byId("picks").querySelector("a").click();
});

addEventListener("pageshow", showPicks);
