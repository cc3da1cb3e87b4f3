// Carries what was typed in a page's forms over an ended sign-in, in this tab and for this user only.

import { isSignIn } from "./requests.js";

const KEY = `typed:${document.body.dataset.user}:${location.pathname}`;
const FORMS = "form[hx-post]";
const ANSWERS = ".question-fields :is(input, select)";
const kept = JSON.parse(sessionStorage.getItem(KEY) ?? "{}");
const refused = new Set(); // The forms that were sent after the sign-in had ended.
let hasEnded = false;

const nameOf = (form) => `${form.getAttribute("hx-post")} ${form.closest("dialog")?.id ?? ""}`;

// What a form held when the sign-in ended: its text areas by name, a question's other inputs in order, and whether it had been sent.
export const draftOf = (form) => kept[nameOf(form)];

// Someone who signed in again in another tab gets 403 here, and is told to reload.
document.addEventListener("htmx:after:request", ({ target, detail: { ctx } }) => {
  const isPost = ctx.request.method === "POST";
  if (!isSignIn(ctx) && !(isPost && ctx.response.status === 403)) return;
  hasEnded = true;
  if (isPost) refused.add(target);
});

addEventListener("pagehide", () => {
  if (!hasEnded) return;
  const drafts = {};
  for (const form of document.querySelectorAll(FORMS)) {
    const typed = [...form.querySelectorAll("textarea")].filter((field) => field.value);
    const fields = Object.fromEntries(typed.map((field) => [field.name, field.value]));
    const answers = [...form.querySelectorAll(ANSWERS)].map(({ value, checked }) => ({ value, checked }));
    if (typed.length || answers.length || refused.has(form)) drafts[nameOf(form)] = { fields, answers, wasSent: refused.has(form) };
  }
  sessionStorage.setItem(KEY, JSON.stringify(drafts));
});

sessionStorage.removeItem(KEY);
for (const form of document.querySelectorAll(FORMS)) {
  for (const field of form.querySelectorAll("textarea")) field.value = draftOf(form)?.fields[field.name] ?? field.value;
  form.querySelectorAll(ANSWERS).forEach((field, place) => Object.assign(field, draftOf(form)?.answers?.[place]));
}
