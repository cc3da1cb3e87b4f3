// The browser's part in doing a form's work once. The server's part, which holds without this, is in config/forms.

const RETRY_MS = 10000; // A person may stop a slow page, and must then be able to send the form again.
const sentAt = new WeakMap();
let isAfterAction = true; // Also at first, since a click on the page before may have led here.

const posts = (button) => button?.type === "submit" && Boolean(button.form?.matches("[method=post], [hx-post]"));

// The first click may close a dialog, open one or load a page, and so put something else under the second.
addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (event.detail > 1 && (isAfterAction || posts(button))) {
    event.preventDefault();
    event.stopPropagation();
  } else {
    isAfterAction = posts(button) || Boolean(button?.matches("[data-open], [data-close]"));
  }
}, true);

addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.repeat && posts(event.target)) event.preventDefault();
}, true);

// For forms that load a page. Those that htmx sends drop a second request with hx-sync.
addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
  if (Date.now() - (sentAt.get(form) ?? 0) < RETRY_MS) event.preventDefault();
  else sentAt.set(form, Date.now());
});
addEventListener("pageshow", ({ persisted }) => persisted && [...document.forms].forEach((form) => sentAt.delete(form)));

// A field that asks for a check as it is typed does not send its form.
document.addEventListener("htmx:config:request", ({ target, detail: { ctx } }) => {
  if (!target.matches("form")) ctx.request.body.delete("once");
});

// A form that stays on the page gets a new token with each answer. After a lost reply it keeps the old one, so that
// trying again repeats nothing.
document.addEventListener("htmx:after:request", ({ target, detail: { ctx } }) => {
  if (ctx.request.method !== "POST" || !ctx.response.raw.ok || ctx.hx.redirect) return;
  const field = target.matches("form") && target.elements.once;
  if (field) field.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
});
