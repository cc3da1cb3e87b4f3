// Previews dropped or chosen files, and imports them once that is confirmed. The files stay in the browser until then.

import { toast } from "./page.js";
import { errorText, request, succeeded } from "./requests.js";

const MAX_BYTES = 64 * 1024 * 1024;
const MAX_EXPANDED = 2;
// As on the command line, only files with these names are read from a folder.
const LOG_NAME = /^[^.].*\.(json|jsonl|ndjson|log|csv|tsv|sse|traj|pb|binpb|gz|zip)$/i;

const byId = (id) => document.getElementById(id);
let chosen = []; // Each file, and the element that holds its card.
let generation = 0; // A newer preview makes an older one stop.
let previewed = {}; // The options of the last preview.

const post = (values, options) => request("POST", byId("upload").getAttribute("action"), { source: "#upload", values, ...options });
const optionsOnScreen = () => {
  const { format, run, encoding, skip_bad: skipBad, mapping } = byId("upload").elements;
  return { format: format.value, run: run.value, encoding: encoding.value, skip_bad: skipBad.checked ? "on" : "", mapping: mapping.value };
};
const newEvents = ({ slot }) => Number(slot.firstElementChild.dataset.new ?? 0);

function showNote({ file, slot }, text, className = "notice error") {
  slot.replaceChildren(byId("upload-note").content.cloneNode(true));
  slot.querySelector("h2").textContent = file.name;
  Object.assign(slot.querySelector("p"), { textContent: text, className });
}

async function send(action, entry, options) {
  if (entry.file.size > MAX_BYTES) return showNote(entry, "The file is over 64 MiB. Use foldline import, which has no limit.");
  const ctx = await post({ ...options, action, file: entry.file }, { target: entry.slot, select: ".upload-file" });
  if (!ctx.response) showNote(entry, "The server cannot be reached, or the file changed after it was chosen. Choose it again.");
  else if (!succeeded(ctx) || !entry.slot.firstElementChild) showNote(entry, errorText(ctx));
  else if (chosen.length > MAX_EXPANDED) entry.slot.querySelector("details")?.removeAttribute("open");
}

function setImportButton(label, enabled) {
  Object.assign(byId("upload-confirm"), { hidden: !label, textContent: label, disabled: !enabled });
}

// An option that applies to the files is never folded out of sight. The project's own mapping is no such choice.
function showOptionsInUse() {
  const { mapping, ...others } = previewed;
  const isInUse = Object.values(others).some(Boolean) || mapping !== byId("upload").elements.mapping.defaultValue;
  if (isInUse) byId("upload").querySelector(".upload-options").open = true;
}

// The options were for the files that are now done with. A mapping stays, since it took work and fits only its own logs.
function forgetOptions() {
  const form = byId("upload");
  const { value } = form.elements.mapping;
  form.reset();
  form.elements.mapping.value = value;
}

async function preview(files) {
  const mine = ++generation;
  previewed = optionsOnScreen();
  showOptionsInUse();
  chosen = files.map((file) => ({ file, slot: document.createElement("div") }));
  for (const entry of chosen) showNote(entry, "Reading…", "muted");
  byId("upload-results").replaceChildren(...chosen.map((entry) => entry.slot));
  setImportButton(files.length ? "Import" : "", false);
  for (const entry of chosen) {
    await send("preview", entry, { once: "" }); // It does no work, so it takes no token.
    if (mine !== generation) return;
  }
  const count = chosen.reduce((sum, entry) => sum + newEvents(entry), 0);
  setImportButton(count ? `Import ${count.toLocaleString("en")} event${count === 1 ? "" : "s"}` : "", true);
  if (chosen.length === 1 && chosen[0].slot.querySelector(".notice.error")) byId("upload").querySelector(".upload-options").open = true;
}

async function importAll() {
  const mine = ++generation;
  const options = optionsOnScreen(); // Closing the dialog clears the form, and must not change the files still to be sent.
  setImportButton("Importing…", false);
  for (const entry of chosen.filter(newEvents)) {
    entry.slot.firstElementChild.ariaBusy = true;
    await send("import", entry, options);
  }
  if (mine !== generation) return;
  setImportButton("", false);
  const links = byId("upload-results").querySelectorAll(".upload-runs a");
  if (links.length === 1 && chosen.length === 1) location.assign(links[0].href);
  chosen = chosen.filter(({ slot }) => slot.querySelector(".notice.error"));
  if (!chosen.length) forgetOptions();
}

async function saveMapping() {
  const ctx = await post({ action: "save_mapping" }, { swap: "none" });
  toast(succeeded(ctx) ? new DOMParser().parseFromString(ctx.text, "text/html").querySelector(".notice").textContent : errorText(ctx));
}

function prepare(form) {
  const picker = form.elements.file;
  picker.multiple = true;
  setImportButton("", false);
  form.addEventListener("change", ({ target }) => {
    // Leaving a field counts as a change. Another preview of the same would swallow the click on Import.
    if (target !== picker && JSON.stringify(optionsOnScreen()) === JSON.stringify(previewed)) return;
    const files = target === picker ? [...picker.files] : chosen.map((entry) => entry.file);
    picker.value = ""; // So that choosing the same file again, once it has grown, counts as a change.
    if (files.length) preview(files);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    importAll();
  });
  // A signed-out user stays on the page, which holds their mapping, and reads the error on the file's card.
  form.addEventListener("htmx:after:request", (event) => event.detail.ctx.hx.redirect && event.preventDefault());
  byId("upload-dialog")?.addEventListener("close", () => {
    forgetOptions();
    preview([]);
  });
  byId("upload-save")?.addEventListener("click", saveMapping);
}

async function openForm() {
  const dialog = byId("upload-dialog");
  if (!byId("upload")) {
    await request("GET", dialog.dataset.url, { target: "#upload-slot", noToast: true });
    if (!byId("upload")) return false;
    prepare(byId("upload"));
  }
  if (dialog && !dialog.open) dialog.showModal();
  return true;
}

// Lists a folder's own files before those of its subfolders, so that a session comes before its sub-agents.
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
