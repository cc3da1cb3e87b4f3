/** A person at the console of the server that pytest started. */

import { setTimeout as sleep } from "node:timers/promises";

import { parse, stringify } from "../dist/json.js";

export const SECRET = `sk-${"Test0".repeat(6)}`;
export const approve = { decision: "approve" };
export const reject = { decision: "reject", reason: "Ask for a photo first." };
export const edit = (args) => ({ decision: "approve", args });

const realFetch = fetch;

async function api(path, body) {
  const response = await realFetch(`${process.env.FOLDLINE_URL}/api/v1${path}`, {
    headers: { Authorization: `Bearer ${process.env.REVIEWER_KEY}` },
    ...(body && { method: "POST", body: stringify(body) }),
  });
  const reply = parse(await response.text());
  if (!response.ok && response.status !== 404) throw new Error(reply.detail);
  return reply;
}

export class Watched {
  id = `run-${crypto.randomUUID()}`;
  #seen = 0;

  api(path = "", body) {
    return api(`/runs/${this.id}${path}`, body);
  }

  async events(type) {
    const { events = [] } = await this.api("/events");
    return events.filter((event) => !type || event.type === type);
  }

  async cards() {
    const asked = await this.events("approval.requested");
    return Promise.all(asked.map(({ id }) => this.api(`/approvals/${id}`)));
  }

  /** The first request that is pending, as soon as there is one. */
  async pending() {
    for (const deadline = Date.now() + 90_000; Date.now() < deadline; ) {
      const { events } = await this.api(`/events?after=${this.#seen}&wait=10`);
      if (!events) await sleep(100);
      for (const { seq, type, id } of events ?? []) {
        const card = type === "approval.requested" && (await this.api(`/approvals/${id}`));
        if (card.status === "pending") return card;
        this.#seen = seq;
      }
    }
    throw new Error("Nothing was asked.");
  }

  async decide(...answers) {
    for (const answer of answers) {
      const { id, digest } = await this.pending();
      await this.api(`/approvals/${id}/decision`, { digest, ...answer });
    }
  }

  /** What `work` gives, with these answers to its requests. */
  async answering(work, ...answers) {
    const [result] = await Promise.all([work, this.decide(...answers)]);
    return result;
  }

  control(action, more) {
    return this.api("/control", { action, reason: "On call.", ...more });
  }

  /** How the run reads. */
  async summary() {
    const [view, { findings }, cards] = await Promise.all([this.api("/state"), this.api("/findings"), this.cards()]);
    return {
      status: view.status,
      calls: view.calls.map(({ tool, args, status }) => [tool, args, status]),
      outcomes: cards.map(({ outcome }) => outcome),
      findings: findings.map(({ kind }) => kind),
    };
  }

  async conversation() {
    const { messages, usage } = await this.api("/state");
    const said = messages.filter(({ content }) => content).map(({ role, content }) => `${role}: ${content}`);
    return { said, tokens: [usage.input_tokens, usage.output_tokens] };
  }
}
