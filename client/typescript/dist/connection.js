/** The HTTP client for one run on one Foldline server. */
import { ConfigurationError, describe, ServerError, Unavailable } from "./errors.js";
import { hex, hmac } from "./hashes.js";
import { isObject, parse } from "./json.js";
const DEFAULT_URL = "http://127.0.0.1:8000";
const REPLY_TIMEOUT = 30;
const ID = /^[A-Za-z0-9][A-Za-z0-9._:@-]{0,199}$/;
export class Connection {
    run;
    url;
    #key;
    constructor(run, url, key) {
        this.run = run;
        const env = globalThis.process?.env;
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
    async fingerprint(text) {
        return hex(await hmac(new TextEncoder().encode(this.#key), text)).slice(0, 20);
    }
    /** GET a route of the run, or POST `body` to it, until the server answers. */
    send(route, patience, body) {
        return patience.retry(() => this.#attempt(route, patience, body));
    }
    /** The run's records past `after`: none, if there is no such run yet. */
    async records(patience, after = 0) {
        const records = [];
        for (;;) {
            let page;
            try {
                page = await this.send(`/events?after=${after}`, patience);
            }
            catch (error) {
                if (error instanceof ServerError && error.status === 404 && error.code)
                    return records;
                throw error;
            }
            records.push(...page.events);
            after = page.events.at(-1)?.seq ?? page.last_seq;
            if (after >= page.last_seq)
                return records;
        }
    }
    async stateAt(seq, patience) {
        return (await this.send(`/state?path=/state&at=${seq}`, patience)).value;
    }
    silence() {
        return new Unavailable(`Foldline at ${this.url} is not answering.`);
    }
    async #attempt(route, patience, body) {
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
        }
        catch (error) {
            throw new Unavailable(`Foldline at ${this.url} cannot be reached (${describe(error.cause ?? error)}).`);
        }
        finally {
            clearTimeout(timer);
            patience.signal?.removeEventListener("abort", abort);
        }
        return this.#read(response, objectIn(text));
    }
    #read({ ok, status, headers }, reply) {
        if (ok && reply)
            return reply;
        if (ok)
            throw new Unavailable(`${this.url} did not answer as Foldline does; check FOLDLINE_URL.`);
        if (status === 408 || status === 429 || status >= 500) {
            const wait = Math.min(Number(headers.get("Retry-After")) || 0, 60);
            throw new Unavailable(`Foldline at ${this.url} is busy or down (HTTP ${status}).`, wait);
        }
        const detail = reply?.detail ?? `${this.url} answered HTTP ${status}; check FOLDLINE_URL.`;
        throw new ServerError(String(detail), status, String(reply?.code ?? ""));
    }
}
function objectIn(text) {
    try {
        const value = parse(text);
        return isObject(value) && Object.keys(value).length ? value : undefined;
    }
    catch {
        return undefined;
    }
}
