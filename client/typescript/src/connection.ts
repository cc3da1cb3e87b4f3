/** The HTTP client for one run on one Foldline server. */

import { ConfigurationError, describe, ServerError, Unavailable } from "./errors.js";
import { hex, hmac } from "./hashes.js";
import { isObject, parse, type Json, type JsonObject } from "./json.js";
import type { Patience } from "./patience.js";

const DEFAULT_URL = "http://127.0.0.1:8000";
const REPLY_TIMEOUT = 30;
const ID = /^[A-Za-z0-9][A-Za-z0-9._:@-]{0,199}$/;

/** An event as the server stored it. */
export interface Stored {
  seq: number;
  id: string;
  type: string;
  by: string;
  recorded_at: string;
  actor?: string;
  correlation_id?: string;
  data?: JsonObject;
  change?: JsonObject;
  masked?: string[];
}

/** What the server says of a run. */
export interface Standing {
  control: string;
  last_seq: number;
  state_seq: number | null;
}

export interface Appended extends Standing {
  appended: number;
}

export class Connection {
  readonly url: string;
  readonly #key: string;

  constructor(
    readonly run: string,
    url?: string,
    key?: string,
  ) {
    const env = (globalThis as { process?: { env?: Record<string, string | undefined> } }).process?.env;
    this.url = (url || env?.FOLDLINE_URL || DEFAULT_URL).trim().replace(/\/+$/, "");
    this.#key = (key || env?.FOLDLINE_KEY || "").trim();
    if (typeof run !== "string" || !ID.test(run)) {
      const rule = "Use up to 200 letters, digits and . _ : @ -, starting with a letter or a digit.";
      throw new ConfigurationError(`"${run}" is not a valid run id. ${rule}`);
    }
    if (!/^https?:\/\/[^@?#]+$/i.test(this.url) || !URL.canParse(this.url)) {
      throw new ConfigurationError(`FOLDLINE_URL is not a server's URL, such as ${DEFAULT_URL}.`);
    }
    if (!/^[!-~]+$/.test(this.#key)) {
      throw new ConfigurationError("FOLDLINE_KEY holds no key. Make one with `foldline key add NAME`.");
    }
  }

  /** A stable hash of some text. It is keyed, so it reveals no secret in that text. */
  async fingerprint(text: string): Promise<string> {
    return hex(await hmac(new TextEncoder().encode(this.#key), text)).slice(0, 20);
  }

  /** GET a route of the run, or POST `body` to it, until the server answers. */
  send<T>(route: string, patience: Patience, body?: string): Promise<T> {
    return patience.retry(() => this.#attempt(route, patience, body)) as Promise<T>;
  }

  /** The run's records past `after`: none, if there is no such run yet. */
  async records(patience: Patience, after = 0): Promise<Stored[]> {
    const records: Stored[] = [];
    for (;;) {
      let page;
      try {
        page = await this.send<{ events: Stored[]; last_seq: number }>(`/events?after=${after}`, patience);
      } catch (error) {
        if (error instanceof ServerError && error.status === 404 && error.code) return records;
        throw error;
      }
      records.push(...page.events);
      after = page.events.at(-1)?.seq ?? page.last_seq;
      if (after >= page.last_seq) return records;
    }
  }

  async stateAt(seq: number, patience: Patience): Promise<Json> {
    return (await this.send<{ value: Json }>(`/state?path=/state&at=${seq}`, patience)).value;
  }

  silence(): Unavailable {
    return new Unavailable(`Foldline at ${this.url} is not answering.`);
  }

  async #attempt(route: string, patience: Patience, body?: string): Promise<JsonObject> {
    const attempt = new AbortController();
    const abort = () => attempt.abort();
    const timer = setTimeout(abort, Math.min(patience.left + 2, REPLY_TIMEOUT) * 1000);
    patience.signal?.addEventListener("abort", abort);
    let response, text;
    try {
      response = await fetch(`${this.url}/api/v1/runs/${this.run}${route}`, {
        ...(body === undefined ? {} : { method: "POST", body }),
        headers: { Authorization: `Bearer ${this.#key}`, "Content-Type": "application/json" },
        redirect: "manual", // A redirect would turn a POST into a GET.
        signal: attempt.signal,
      });
      text = await response.text();
    } catch (error) {
      throw new Unavailable(
        `Foldline at ${this.url} cannot be reached (${describe((error as Error).cause ?? error)}).`,
      );
    } finally {
      clearTimeout(timer);
      patience.signal?.removeEventListener("abort", abort);
    }
    return this.#read(response, objectIn(text));
  }

  #read({ ok, status, headers }: Response, reply: JsonObject | undefined): JsonObject {
    if (ok && reply) return reply;
    if (ok) throw new Unavailable(`${this.url} did not answer as Foldline does; check FOLDLINE_URL.`);
    if (status === 408 || status === 429 || status >= 500) {
      const wait = Math.min(Number(headers.get("Retry-After")) || 0, 60);
      throw new Unavailable(`Foldline at ${this.url} is busy or down (HTTP ${status}).`, wait);
    }
    const detail = reply?.detail ?? `${this.url} answered HTTP ${status}; check FOLDLINE_URL.`;
    throw new ServerError(String(detail), status, String(reply?.code ?? ""));
  }
}

function objectIn(text: string): JsonObject | undefined {
  try {
    const value = parse(text);
    return isObject(value) && Object.keys(value).length ? value : undefined;
  } catch {
    return undefined;
  }
}
