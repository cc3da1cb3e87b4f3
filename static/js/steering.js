// A run's Pause button, and the dialogs behind Halt, Revert, Note and Fork.

import "./drafts.js";
import { errorText, succeeded } from "./requests.js";

const LOCK_MS = 700;

const steering = document.getElementById("steering");

// Pause turns into Resume where it stands, whoever paused. A click or a key that was meant for one must not reach the other.
if (steering) {
  new MutationObserver((changes) => {
    const button = changes.find(({ target }) => target.id === "steer-hold")?.target;
    if (!button) return;
    button.ariaDisabled = true;
    clearTimeout(button.timer);
    button.timer = setTimeout(() => (button.ariaDisabled = null), LOCK_MS);
  }).observe(steering, { subtree: true, attributeFilter: ["value"] });
  steering.addEventListener("click", (event) => event.target.ariaDisabled && event.preventDefault());
}

// The last step whose record is on screen. A call is shown together with its result.
const shownSeq = () => Number(document.getElementById("detail").dataset.shownTo);

// A dialog's step is read once, on opening: the page may follow a live run while the user reads the dialog.
document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-open=fork]")) document.querySelector("#fork [name=at]").value = shownSeq();
  const revert = target.closest("[data-open=steer-revert]");
  // From its last change on the state is the same, so there the default is the step before that change.
  if (revert) document.querySelector("#steer-revert [name=to]").value = Math.min(shownSeq(), revert.dataset.beforeLastChange);
});

for (const form of document.querySelectorAll("dialog .steer")) {
  const [dialog, error] = [form.parentElement, form.querySelector("[role=alert]")];
  form.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
    if (!succeeded(ctx)) return Object.assign(error, { textContent: errorText(ctx), hidden: false });
    dialog.close();
    form.reset();
  });
  dialog.addEventListener("close", () => (error.hidden = true));
}
