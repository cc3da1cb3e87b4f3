// Previews dropped or chosen files, and imports them once that is confirmed. The files stay in the browser until then.

import { refresh, toast } from "./page.js";

const MOST_BYTES = 64 * 1024 * 1024;
const MOST_OPEN = 2;
// As on the command line, a folder's notes and code are passed over unread.
const LOG_NAME = /^[^.].*\.(json|jsonl|ndjson|log|csv|tsv|sse|traj|pb|binpb|gz|zip)$/i;

const byId = (id) => document.getElementById(id);
let chosen = []; // Each file, and the card that shows its latest answer.
let round = 0; // A newer preview makes an older one stop.

function card(title, text, tone) {
  const make = (tag, className, ...children) => {
    const element = Object.assign(document.createElement(tag), { className });
    element.append(...children);
    return element;
  };
  const facts = make("div", "upload-facts", make("p", tone, text));
  return make("section", "panel upload-file", make("header", "", make("h2", "clip", title)), facts);
}

function failure(title, text) {
  const failed = card(title, text, "notice error");
  failed.dataset.problem = "not_sent";
  return failed;
}

async function send(action, file) {
  const title = file?.name ?? "Mapping";
  if (file?.size > MOST_BYTES) return failure(title, "The file is over 64 MiB. Use foldline import, which has no limit.");
  const body = new FormData(byId("upload"));
  body.set("action", action);
  body.delete("file");
  if (file) body.set("file", file);
  try {
    const response = await fetch(byId("upload").getAttribute("action"), { method: "POST", body, headers: { "HX-Request": "true" } });
    if (response.headers.has("HX-Redirect")) return failure(title, "You are signed out. Reload the page to sign in.");
    const answer = new DOMParser().parseFromString(await response.text(), "text/html").body;
    return answer.querySelector(".upload-file, .notice.success") ?? failure(title, answer.textContent.trim().slice(0, 400));
  } catch {
    return failure(title, "The server cannot be reached, or the file changed after it was chosen. Choose it again.");
  }
}

function show(entry, answer) {
  if (chosen.length > MOST_OPEN) answer.querySelector("details")?.removeAttribute("open");
  entry.card.replaceWith(answer);
  entry.card = answer;
  refresh();
}

function offer(label, enabled) {
  Object.assign(byId("upload-confirm"), { hidden: !label, textContent: label, disabled: !enabled });
}

const withNewEvents = () => chosen.filter((entry) => entry.card.dataset.new > 0);

async function preview(files) {
  const mine = ++round;
  chosen = files.map((file) => ({ file, card: card(file.name, "Reading…", "muted") }));
  byId("upload-results").replaceChildren(...chosen.map((entry) => entry.card));
  offer(files.length ? "Import" : "", false);
  for (const entry of chosen) {
    const answer = await send("preview", entry.file);
    if (mine !== round) return;
    show(entry, answer);
  }
  const count = withNewEvents().reduce((sum, entry) => sum + Number(entry.card.dataset.new), 0);
  offer(count ? `Import ${count.toLocaleString("en")} event${count === 1 ? "" : "s"}` : "", true);
  if (chosen.length === 1 && chosen[0].card.dataset.problem) byId("upload").querySelector(".upload-options").open = true;
}

async function confirm() {
  const mine = ++round;
  offer("Importing…", false);
  for (const entry of withNewEvents()) {
    entry.card.setAttribute("aria-busy", "true");
    show(entry, await send("import", entry.file));
  }
  if (mine !== round) return;
  offer("", false);
  const links = byId("upload-results").querySelectorAll(".upload-runs a");
  if (links.length === 1 && chosen.length === 1) location.assign(links[0].href);
}

async function saveMapping() {
  const answer = await send("save_mapping");
  toast((answer.querySelector(".notice") ?? answer).textContent);
}

function prepare(form) {
  const picker = form.elements.file;
  picker.multiple = true;
  offer("", false);
  form.addEventListener("change", ({ target }) => {
    const files = target === picker ? [...picker.files] : chosen.map((entry) => entry.file);
    picker.value = ""; // So that choosing the same file again, once it has grown, counts as a change.
    if (files.length) preview(files);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    confirm();
  });
  byId("upload-save")?.addEventListener("click", saveMapping);
}

async function openForm() {
  const dialog = byId("upload-dialog");
  if (!byId("upload")) {
    const response = await fetch(dialog.dataset.url, { headers: { "HX-Request": "true" } }).catch(() => null);
    byId("upload-slot").innerHTML = response?.ok ? await response.text() : "";
    if (!byId("upload")) return false;
    prepare(byId("upload"));
  }
  if (dialog && !dialog.open) dialog.showModal();
  return true;
}

// A folder's own files come before those of its folders, and so a session before its sub-agents.
async function logsIn(folder) {
  const reader = folder.createReader();
  const entries = [];
  for (let more; (more = await new Promise((done, fail) => reader.readEntries(done, fail))).length; ) entries.push(...more);
  entries.sort((one, other) => other.isFile - one.isFile || one.name.localeCompare(other.name));
  const found = entries.map((entry) => {
    if (entry.isDirectory) return [".git", "node_modules"].includes(entry.name) ? [] : logsIn(entry);
    return LOG_NAME.test(entry.name) ? new Promise((done, fail) => entry.file(done, fail)) : [];
  });
  return (await Promise.all(found)).flat();
}

function filesOf(item) {
  const entry = item.webkitGetAsEntry();
  return entry?.isDirectory ? logsIn(entry) : (item.getAsFile() ?? []);
}

const carriesFiles = (event) => event.dataTransfer.types.includes("Files");
document.addEventListener("dragover", (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("is-dragging");
});
document.addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("is-dragging"));
document.addEventListener("drop", async (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("is-dragging");
  const files = (await Promise.all([...event.dataTransfer.items].map(filesOf))).flat();
  if (!files.length) toast("There are no log files in that folder.");
  else if (await openForm()) preview(files);
  else toast("The import form could not be loaded. Reload the page and try again.");
});

if (byId("upload")) prepare(byId("upload"));
