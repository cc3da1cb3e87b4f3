/** Checks a callback's Standard Webhooks signature. */

import { BadCallback, ConfigurationError } from "./errors.js";
import { hmac } from "./hashes.js";
import { isObject, parse } from "./json.js";

const TOLERANCE_SECONDS = 300;

/** Which request closed. It is only a reason to start the run again: the gate asks the server for the decision. */
export interface Callback {
  run: string;
  id: string;
  status: string;
}

export type CallbackHeaders = { get(name: string): string | null } | Record<string, string | string[] | undefined>;

/** Read a callback from the body exactly as it arrived, or throw `BadCallback`. */
export async function verifyCallback(
  body: string | Uint8Array | ArrayBuffer,
  headers: CallbackHeaders,
  secret: string | undefined,
): Promise<Callback> {
  const key = keyOf(secret);
  if (isObject(body)) throw new ConfigurationError("verifyCallback needs the body as it arrived, and not parsed.");
  const text = typeof body === "string" ? body : new TextDecoder().decode(body);
  const [id, time] = [header(headers, "webhook-id"), header(headers, "webhook-timestamp")];
  const expected = `v1,${btoa(String.fromCharCode(...(await hmac(key, `${id}.${time}.${text}`))))}`;
  const signatures = header(headers, "webhook-signature").split(" ");
  if (!signatures.some((given) => equalInConstantTime(given, expected))) {
    throw new BadCallback("This callback was not signed with that secret.");
  }
  if (!(Math.abs(Date.now() / 1000 - Number(time)) <= TOLERANCE_SECONDS)) {
    throw new BadCallback("This callback's time is more than five minutes from this machine's.");
  }
  const message = parse(text);
  const { run, id: request, status } = isObject(message) && isObject(message.data) ? message.data : {};
  if (typeof run !== "string" || typeof request !== "string" || typeof status !== "string") {
    throw new BadCallback("This message is not about a request.");
  }
  return { run, id: request, status };
}

function keyOf(secret = ""): Uint8Array {
  const encoded = /^whsec_((?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)$/.exec(secret.trim())?.[1];
  if (!encoded) throw new ConfigurationError("That is not the secret that `foldline callback add` printed.");
  return Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
}

function header(headers: CallbackHeaders, name: string): string {
  if (typeof headers.get === "function") return headers.get(name) ?? "";
  return String(Object.entries(headers).find(([key]) => key.toLowerCase() === name)?.[1] ?? "");
}

function equalInConstantTime(given: string, expected: string): boolean {
  let difference = given.length ^ expected.length;
  for (let at = 0; at < expected.length; at++) difference |= given.charCodeAt(at) ^ expected.charCodeAt(at);
  return difference === 0;
}
