// Keyboard shortcuts for approval cards. A letter only focuses a button or a field; deciding also takes Enter.

import { isNotShortcut } from "./page.js";

const list = document.getElementById("cards");
const visibleIn = (card, selector) => [...card.querySelectorAll(selector)].find((each) => each.offsetParent);

function current() {
  return document.activeElement.closest(".card") ?? (list.matches(".alone") ? list.firstElementChild : null);
}

function move(direction) {
  const from = current();
  let card = from ? from[direction] : [...list.children].find((each) => each.getBoundingClientRect().top >= 0);
  while (card?.matches(".folded") && card[direction]) card = card[direction];
  card?.focus({ preventScroll: true });
  card?.scrollIntoView({ block: card.offsetHeight > innerHeight ? "start" : "nearest" });
}

function startRejecting(card) {
  const { reason } = card.querySelector("form").elements;
  if (!card.querySelector("[value=reject]")) return;
  const { placeholder } = reason;
  reason.placeholder = "Say why, then press Enter to reject";
  reason.classList.add("rejecting");
  reason.focus();
  reason.addEventListener("blur", () => {
    reason.placeholder = placeholder;
    reason.classList.remove("rejecting");
  }, { once: true });
}

// Any key but Enter or Tab cancels. Space presses a button too, so a sentence typed outside its field would approve at "a ".
function startApproving(card) {
  const field = visibleIn(card, ".question-fields :is(input, select, textarea)");
  if (field) return field.focus();
  const button = visibleIn(card, ".button.primary:enabled");
  if (!button) return;
  const listeners = new AbortController();
  button.focus();
  button.addEventListener("blur", () => listeners.abort(), { signal: listeners.signal });
  button.addEventListener("keydown", (event) => {
    if (event.key === "Enter" || event.key === "Tab") return;
    event.preventDefault();
    card.focus({ preventScroll: true });
  }, { signal: listeners.signal });
}

const ON_CARD = {
  a: startApproving,
  r: startRejecting,
  e: (card) => (card.querySelector("[name=args]") ? card.querySelector("[name=args]").focus() : visibleIn(card, "[value=edit]")?.click()),
  x: (card) => card.querySelector("[name=card]")?.click(),
  o: (card) => card.querySelector("h2 a")?.click(),
};
const ANYWHERE = {
  j: () => move("nextElementSibling"),
  k: () => move("previousElementSibling"),
  b: () => document.querySelector("#batch textarea")?.focus(),
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const card = current();
  if (key === "Escape" && !target.closest("dialog")) card?.focus({ preventScroll: true });
  if (key === "Enter" && event.repeat && target.matches("button")) event.preventDefault();
  if (key === "Enter" && target.matches(".rejecting") && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    card.querySelector("[value=reject]")?.click();
  }
  if (key === "Enter" && target.name === "args" && (event.ctrlKey || event.metaKey)) {
    card.querySelector("[value=review]")?.click();
  }
  if (key === "Enter" && target.closest(".question-fields") && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    card.querySelector("[value=answer]")?.click();
  }
  if (isNotShortcut(event) || !(ANYWHERE[key] || (card && ON_CARD[key]))) return;
  event.preventDefault();
  (ANYWHERE[key] ?? ON_CARD[key])(card);
});
