// The run list: searches as you type, follows the project live, moves by keyboard and picks runs to compare.

import { morph } from "./inspector/morph.js";
import { isTaken, refresh, toast } from "./page.js";

const TYPING_MS = 200;
const QUIET_CHECK_MS = 30_000; // A run goes quiet with no event to say so.

const byId = (id) => document.getElementById(id);
const form = byId("finder");
let picked = [];
let pending = null;
let isStale = false;
let typing = 0;

if (byId("refusal")) history.replaceState(null, "", location.pathname);

async function load(byPerson) {
  pending?.abort();
  const mine = (pending = new AbortController());
  try {
    const response = await fetch(location.href, { signal: mine.signal, headers: { "HX-Request": "true" } });
    if (response.headers.has("HX-Redirect")) return location.reload();
    const parts = new DOMParser().parseFromString(await response.text(), "text/html");
    if (response.ok) show(parts, byPerson);
    else if (byPerson) toast(parts.body.textContent.trim().slice(0, 400));
  } catch (error) {
    if (byPerson && error.name !== "AbortError") toast("The server cannot be reached.");
  } finally {
    if (pending === mine) {
      pending = null;
      if (isStale) catchUp();
    }
  }
}

function catchUp() {
  isStale = Boolean(pending) || document.hidden;
  if (!isStale) load(false);
}

function show(parts, byPerson) {
  // A menu that is open would jump under the pointer.
  if (byPerson || !document.activeElement.matches("select")) morph(byId("menus"), parts.getElementById("menus"));
  morph(byId("results"), parts.getElementById("results"));
  for (const menu of form.querySelectorAll("select:not(:focus)")) menu.value = menu.querySelector("[selected]")?.value ?? "";
  showPicks();
  refresh();
}

function apply() {
  clearTimeout(typing);
  const query = String(new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
  history.replaceState(null, "", query ? `?${query}` : location.pathname);
  byId("refusal")?.remove();
  return load(true);
}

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

form.addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  if (target.matches("select")) apply();
  else typing = setTimeout(apply, TYPING_MS);
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  apply().then(() => document.activeElement === byId("q") && move(1));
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
  if (isTaken(event)) return;
  if (event.key === "j" || event.key === "k") move(event.key === "j" ? 1 : -1);
  if (event.key === "x") event.target.closest("tr")?.querySelector(".pick input")?.click();
  if (event.key === "c" && picked.length) byId("picks").querySelector("a").click();
});

document.body.addEventListener("live:runs", catchUp);
document.addEventListener("visibilitychange", () => isStale && catchUp());
setInterval(catchUp, QUIET_CHECK_MS);
addEventListener("pageshow", showPicks);
