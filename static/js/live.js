// Keeps one socket to the server. A frame names what changed: it becomes a `live:runs`, `live:run` or
// `live:approvals` event on the body, and the parts of the page that listen for it reload themselves.
// The inbox's frames also bring new cards, which become a `live:arrivals` event.

const GAP_MS = { runs: 1000, run: 250, approvals: 100 };
const DRAWING_MS = 50; // Reloads wait this long after a new card, so that they do not delay its drawing.
const LONGEST_RETRY_MS = 5000;

const indicator = document.getElementById("connection");
const throttled = new Map();
let retryMs = 250;

// Throttles a topic: the first change is emitted at once, and those within the gap become one more event at its end.
function emit(topic) {
  if (throttled.has(topic)) {
    throttled.set(topic, true);
    return;
  }
  document.body.dispatchEvent(new CustomEvent(`live:${topic}`));
  throttled.set(topic, false);
  setTimeout(() => {
    const changedAgain = throttled.get(topic);
    throttled.delete(topic);
    if (changedAgain) emit(topic);
  }, GAP_MS[topic]);
}

function receive({ changed, arrivals }) {
  if (!arrivals) return changed.forEach(emit);
  setTimeout(() => changed.forEach(emit), DRAWING_MS);
  document.body.dispatchEvent(new CustomEvent("live:arrivals", { detail: arrivals }));
}

function show(state, text) {
  indicator.dataset.state = state;
  indicator.textContent = text;
}

function connect() {
  const url = new URL(document.body.dataset.socket, location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const socket = new WebSocket(url);
  socket.onopen = () => {
    retryMs = 250;
    show("live", "Live");
  };
  socket.onmessage = (frame) => receive(JSON.parse(frame.data));
  socket.onclose = (close) => {
    show("dropped", close.code === 4403 ? "Signed out" : "Offline, reconnecting");
    setTimeout(connect, retryMs * (0.5 + Math.random() / 2));
    retryMs = Math.min(retryMs * 2, LONGEST_RETRY_MS);
  };
}

setTimeout(connect); // htmx attaches its listeners on an earlier timer, and must not miss the first frame.
