// Browser notifications of requests that this person can decide: on every page, once they have opted in.

import { toast } from "./page.js";

const address = document.querySelector("script[data-alerts]").dataset.alerts;
const button = document.getElementById("alerts");
// Holds the tags that any tab has announced, and is absent while notifications are off.
const KEY = `alerts:${address}`;
const REMEMBERED = 200;

const isOn = () => window.Notification?.permission === "granted" && localStorage.getItem(KEY) !== null;

async function takeNew() {
  const reply = await fetch(address, { redirect: "manual" }).catch(() => null);
  const alerts = reply?.ok ? await reply.json() : [];
  const known = JSON.parse(localStorage.getItem(KEY) ?? "[]");
  const fresh = alerts.filter(({ tag }) => !known.includes(tag));
  localStorage.setItem(KEY, JSON.stringify([...known, ...fresh.map(({ tag }) => tag)].slice(-REMEMBERED)));
  return fresh;
}

async function announce() {
  if (!isOn()) return;
  for (const { title, body, tag, url } of (await takeNew()).slice(0, 3)) {
    new Notification(title, { body, tag }).onclick = () => open(url);
  }
}

function showChoice() {
  button.hidden = false;
  button.ariaPressed = isOn();
}

async function toggle() {
  if (isOn()) localStorage.removeItem(KEY);
  else if (!window.Notification || !isSecureContext) toast("Notifications need a desktop browser, and HTTPS or localhost.");
  else if ((await Notification.requestPermission()) !== "granted") toast("The browser blocks notifications. Allow them in its settings for this site.");
  else {
    await takeNew();
    toast("New requests will be announced while any Foldline page is open.");
  }
  showChoice();
}

document.body.addEventListener("live:approvals", announce);
if (button) {
  button.addEventListener("click", toggle);
  showChoice();
}
