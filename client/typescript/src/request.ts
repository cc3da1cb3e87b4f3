/** The approval protocol for one request: ask, wait for the decision, claim it. Anything but a yes throws. */

import { unmask } from "./edits.js";
import { InDoubt, MaskedAnswer, NoAnswer, NotApproved, Rejected, ServerError, Unavailable, warn } from "./errors.js";
import { randomHex } from "./hashes.js";
import { PAUSE_POLL, type Journal } from "./journal.js";
import { holdsMask, isRounded, some, stringify, TOO_DEEP, toJson, type Json, type JsonObject } from "./json.js";
import { Patience } from "./patience.js";

const LONGEST_POLL = 20;
const LONGEST_REASON = 10_000;
// After these refusals the server still holds the request open.
const STILL_OPEN = ["timeout", "unavailable", "paused", "mismatch"];

/** The request as the server has it. */
interface Reply {
  status: string;
  seq?: number;
  args?: Json;
  answer?: Json;
  edited?: boolean;
  masked?: string[] | null;
  reason?: string | null;
  decided_by?: string | null;
  claimed_at?: string | null;
}

export class Request {
  readonly #body: JsonObject;
  readonly #subject: string;
  readonly #patience: Patience;
  #reply: Reply = { status: "pending" };

  constructor(
    private readonly journal: Journal,
    readonly id: string,
    fields: object,
  ) {
    this.#body = toJson({ time: new Date(), actor: journal.settings.actor, ...fields, id }) as JsonObject;
    this.#subject = String(this.#body.tool ?? "The question");
    this.#patience = journal.patience();
  }

  get isClaimed(): boolean {
    return Boolean(this.#reply.claimed_at);
  }

  wasAskedBefore(seq: number): boolean {
    return (this.#reply.seq ?? Infinity) < seq;
  }

  /** Submit it, or find how it stands if an earlier start did. */
  ask(): Promise<void> {
    return this.#guarded(async () => {
      const args = this.#body.args ?? null;
      if (some(args, isRounded)) {
        throw this.#notRun("a number is beyond 2^53, so it may have been rounded. Pass a bigint or text", "invalid");
      }
      if (some(args, (each) => each === TOO_DEEP)) throw this.#notRun("it cannot be shown whole", "invalid");
      // The reviewer must see the earlier events, and the state that the request depends on.
      await this.journal.flush(this.#patience);
      await this.#submit();
    });
  }

  /** Find how it stands, without asking. */
  read(): Promise<void> {
    return this.#guarded(async () => {
      this.#reply = await this.journal.connection.send(`/approvals/${this.id}`, this.#patience);
    });
  }

  /** Wait until it is no longer pending. With `wait: false`, suspend the run instead. */
  wait(): Promise<void> {
    return this.#guarded(async () => {
      if (this.#reply.status !== "pending") return;
      if (this.journal.settings.wait === false) {
        await this.#askForCallback();
        if (this.#reply.status !== "pending") return;
        this.journal.awaited.add(this.id);
        throw this.journal.suspend(`${this.#subject} waits for a person.`);
      }
      warn(`${this.#subject} is waiting for a decision at ${this.journal.connection.url}/`);
      do {
        const route = `/approvals/${this.id}?wait=${Math.min(this.#patience.left, LONGEST_POLL).toFixed(3)}`;
        this.#reply = await this.journal.connection.send(route, this.#patience);
      } while (this.#reply.status === "pending" && this.#patience.left);
    });
  }

  answer(): Promise<Json> {
    return this.#guarded(async () => {
      if (this.#reply.status !== "answered") throw this.#refusal();
      const { answer = null, decided_by: by } = this.#reply;
      if (!holdsMask(answer)) return answer;
      throw new MaskedAnswer("The answer holds a secret, which Foldline masks.", "masked", "", by ?? "");
    });
  }

  /** The approved arguments, with our own values in place of masks. `fit` may convert them, or refuse by throwing. */
  approved<T>(fit: (args: Json) => T): Promise<[Json, T]> {
    return this.#guarded(async () => {
      if (this.isClaimed) throw this.#inDoubt();
      if (this.#reply.status !== "approved") throw this.#refusal();
      const [{ edited, args: theirs = null, masked }, ours = {}] = [this.#reply, this.#body.args];
      try {
        const args = edited ? unmask(theirs, ours, masked ?? []) : ours;
        return [args, fit(args)];
      } catch (error) {
        throw this.#notRun(`the edit does not fit (${(error as Error).message})`, "mismatch");
      }
    });
  }

  /** Take the one right to run. A retry after a lost reply is the same claimant, and another start never is. */
  claim(args: Json): Promise<void> {
    const body = stringify({ claimant: randomHex(24), args });
    const patience = this.journal.patience();
    // The program's end does not cut an attempt short, which would leave a claim with no result.
    const send = () =>
      this.journal.connection.send(`/approvals/${this.id}/claim`, new Patience(Math.min(patience.left, 10)), body);
    return this.#guarded(async () => {
      for (let isFirst = true; ; isFirst = false) {
        if (patience.signal?.aborted) throw this.#notRun("the program has ended", "timeout");
        try {
          await patience.retry(send);
          return void this.journal.claimed.add(this.id);
        } catch (error) {
          if (!(error instanceof ServerError) || error.status !== 409) throw error;
          if (error.code === "already_claimed") throw this.#inDoubt();
          if (error.code !== "paused" || !patience.left) throw this.#notRun(error.message, error.code);
        }
        if (this.journal.settings.wait !== false) await patience.sleep(PAUSE_POLL);
        else if (isFirst) await this.#askForCallback();
        else throw this.journal.suspend("it is paused.");
      }
    });
  }

  /** Cancel it. If that fails, it expires by itself. */
  async withdraw(reason = ""): Promise<void> {
    const body = stringify({ reason: reason.slice(0, LONGEST_REASON) });
    await this.journal.connection.send(`/approvals/${this.id}/cancel`, new Patience(0), body).catch(() => undefined);
  }

  async #submit(more: JsonObject = {}): Promise<void> {
    this.#reply = await this.journal.connection.send(
      "/approvals",
      this.#patience,
      stringify({ ...this.#body, ...more }),
    );
  }

  /** Only on the way out: a request that a rule allows at once would otherwise wake a second copy of the agent. */
  async #askForCallback(): Promise<void> {
    const url = this.journal.settings.callbackUrl;
    if (url !== undefined) await this.#submit({ callback_url: url });
  }

  /** Take an outage for a no, and withdraw a request that the agent gives up on. */
  async #guarded<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (caught) {
      const error = outageAsNo(caught, this.#subject);
      if (error instanceof NotApproved && STILL_OPEN.includes(error.status) && !this.journal.ending.signal.aborted) {
        await this.withdraw(error.status === "mismatch" ? error.message : "");
      }
      throw error;
    }
  }

  #refusal(): NotApproved {
    const { status } = this.#reply;
    const [reason, by] = [this.#reply.reason ?? "", this.#reply.decided_by ?? ""];
    const [because, no] = [reason ? `: ${reason}` : ".", `${this.#subject} was not approved:`];
    if (status === "rejected") {
      return new Rejected(`${this.#subject} was rejected by ${by || "a reviewer"}${because}`, status, reason, by);
    }
    if (status === "pending") return new NoAnswer(`${no} nobody answered in time.`, "timeout");
    if (status === "expired") return new NoAnswer(`${no} the request expired.`, status);
    return new NotApproved(`${no} the request is ${status}${because}`, String(status), reason, by);
  }

  #notRun(why: string, status: string): NotApproved {
    const kind = ["expired", "paused", "timeout"].includes(status) ? NoAnswer : NotApproved;
    return new kind(`${this.#subject} was not run: ${why.replace(/\.$/, "")}.`, status);
  }

  #inDoubt(): InDoubt {
    return new InDoubt(
      `${this.#subject} was not run: approval ${this.id} was used before, so it may have run already. ` +
        "Look at its effect, and use a new run id if it is still needed.",
    );
  }
}

export function outageAsNo(error: unknown, subject: string): unknown {
  if (!(error instanceof Unavailable)) return error;
  return new NoAnswer(`${subject} was not approved: ${error.message}`, "unavailable");
}
