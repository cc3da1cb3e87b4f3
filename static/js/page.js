// Behaviour that every page shares: local times, the count in the title, shortcuts, menus, dialogs, copying and errors.

import { errorText } from "./requests.js";

const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const FORMATS = {
  clock: new Intl.DateTimeFormat(undefined, { timeStyle: "medium" }),
  minute: new Intl.DateTimeFormat(undefined, { timeStyle: "short" }),
  day: new Intl.DateTimeFormat(undefined, { dateStyle: "medium" }),
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" }),
};
const UNITS = [["year", 31557600], ["month", 2629800], ["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];

function formatTime(moment, style) {
  if (style !== "relative") return (FORMATS[style] ?? FORMATS.full).format(moment);
  const seconds = (moment - Date.now()) / 1000;
  if (seconds <= 0 && seconds > -5) return "just now";
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? UNITS.at(-1);
  return relative.format(Math.trunc(seconds / size), unit);
}

// <time datetime="…Z" data-style="full | clock | minute | day | relative">
function showTimes(selector) {
  for (const time of document.querySelectorAll(selector)) {
    const moment = new Date(time.dateTime);
    const text = Number.isNaN(moment.valueOf()) ? time.dateTime : formatTime(moment, time.dataset.style);
    if (time.textContent !== text) time.textContent = text;
    time.title ||= time.dateTime.replace("T", " ").replace("Z", " UTC");
    time.dataset.local = "";
  }
}

export function updateTimesAndTitle() {
  showTimes("time[datetime]:not([data-local])");
  const count = Number(document.getElementById("pending").textContent);
  document.title = (count ? `(${count}) ` : "") + document.title.replace(/^\(\d+\) /, "");
}

export function toast(text) {
  const box = document.getElementById("toast");
  box.textContent = text;
  box.hidden = false;
  clearTimeout(box.timer);
  box.timer = setTimeout(() => (box.hidden = true), 2000 + text.length * 60);
}

// Whether a key press is meant for a field, a dialog or the browser, and so is no shortcut.
export function isNotShortcut(event) {
  const inField = event.target.closest("textarea, select, dialog, input:not([type=checkbox], [type=range])");
  return Boolean(inField || event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented);
}

let gPressedAt = 0;
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") document.querySelector("details.menu[open]")?.removeAttribute("open");
  if (isNotShortcut(event)) return;
  const attribute = Date.now() - gPressedAt < 1500 ? "data-go" : "data-key";
  gPressedAt = event.key === "g" ? Date.now() : 0;
  const target = document.querySelector(`[${attribute}~="${CSS.escape(event.key)}"]`);
  if (target || attribute === "data-go") event.preventDefault();
  if (target?.matches("input:not([type=checkbox]), textarea")) target.focus();
  else target?.click();
}, true);

document.addEventListener("click", async (event) => {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (!menu.contains(event.target) || event.target.closest("a, [data-open]")) menu.open = false;
  }
  const { open, copy } = event.target.closest("[data-open], [data-copy]")?.dataset ?? {};
  if (event.target.closest("[data-close]")) event.target.closest("dialog").close();
  if (open) document.getElementById(open).showModal();
  if (copy !== undefined) await copyText(copy);
});

export async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
    toast("Copied");
  } catch {
    toast("The browser allows copying only over HTTPS or on localhost.");
  }
}

// Live refreshes opt out of the toast: the connection indicator says why they fail, and the next one catches up.
function showError({ detail: { ctx, error } }) {
  if (!ctx || error?.name === "AbortError" || ctx.noToast || ctx.sourceElement.matches("[data-no-toast]")) return;
  toast(errorText(ctx));
}

document.addEventListener("htmx:response:error", showError);
document.addEventListener("htmx:error", showError);
document.addEventListener("htmx:after:swap", updateTimesAndTitle);
setInterval(() => showTimes("time[data-style=relative]"), 1000);
updateTimesAndTitle();
