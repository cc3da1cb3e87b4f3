// The dialogs behind a run's Halt, Revert and Note buttons.

// The step is taken once, on opening: the page may follow a live run while the person reads the dialog.
document.addEventListener("click", ({ target }) => {
  if (!target.closest("[data-open=steer-revert]")) return;
  const form = document.querySelector("#steer-revert form");
  form.elements.to.value = form.querySelector("[data-at]").value;
});

for (const form of document.querySelectorAll("dialog .steer")) {
  const [dialog, refusal] = [form.parentElement, form.querySelector("[role=alert]")];
  form.addEventListener("htmx:afterRequest", ({ detail }) => {
    if (detail.successful) {
      dialog.close();
      form.reset();
      return;
    }
    const said = new DOMParser().parseFromString(detail.xhr.responseText, "text/html").body.textContent.trim();
    refusal.textContent = said || "The server cannot be reached.";
    refusal.hidden = false;
  });
  form.addEventListener("htmx:responseError", (event) => event.stopPropagation());
  dialog.addEventListener("close", () => (refusal.hidden = true));
}
