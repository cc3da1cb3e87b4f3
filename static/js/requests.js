// What our pages add to htmx: an awaitable request, error messages and rules for morphing. Written against 4.0.0-beta6.

// Resolves with htmx's request context when the request has ended, however it ended. `htmx.ajax` resolves with nothing.
export const request = (method, url, options) => new Promise((onEnd) => htmx.ajax(method, String(url), { ...options, onEnd }));
document.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => ctx.onEnd?.(ctx));

export const succeeded = (ctx) => ctx.status === "swapped" && ctx.response.raw.ok;

export const isSignIn = ({ hx }) => Boolean(hx?.redirect?.includes("/accounts/login/"));

export function errorText({ response, text, hx }) {
  if (text === undefined) return "The server cannot be reached.";
  if (hx?.redirect) return "You are signed out. Reload the page to sign in.";
  const { body } = new DOMParser().parseFromString(text, "text/html");
  return (body.querySelector("[role=alert]") ?? body).textContent.trim().slice(0, 400) || `The server answered ${response.status}.`;
}

// With hx-sync="replace", htmx forgets the second request when the first, which it aborted, ends. A third would then
// leave the second running, and its late reply would overwrite the third's.
const latest = new WeakMap();
document.addEventListener("htmx:before:request", ({ target, detail: { ctx } }) => {
  if (ctx.queueStrategy !== "replace") return;
  latest.get(target)?.abort();
  latest.set(target, ctx.request);
});

// Morphs an element into one that is already parsed. `htmx.swap` takes only text.
export let morph;

htmx.registerExtension("foldline", {
  init(api) {
    morph = (element, fresh) => {
      const fragment = fresh.ownerDocument.createDocumentFragment();
      fragment.append(fresh);
      api.morph(element, fragment, false);
    };
  },
  // hx-swap="morphById" morphs each top-level element of the reply into the one with its id. Out-of-band swaps would
  // also clone each and search it for hx- attributes, which these parts lack, at a cost that shows on every key press.
  handle_swap(style, target, fragment) {
    if (style !== "morphById") return false;
    for (const fresh of [...fragment.children]) if (document.getElementById(fresh.id)) morph(document.getElementById(fresh.id), fresh);
    return [];
  },
  // Skips what is unchanged, and a <time> that differs only by being shown in the viewer's zone.
  htmx_before_morph_node: (node, { newNode }) => !(node.dateTime ? node.dateTime === newNode.dateTime : node.isEqualNode(newNode)),
  // htmx would also set the `value` property, and so overwrite what is being typed.
  htmx_before_morph_attr(element, { attrName, newValue }) {
    if (attrName !== "value" || newValue === null) return true;
    element.setAttribute("value", newValue);
    return false;
  },
});
