/** What the helpers share: gets a framework's tool calls decided, and records its model and tool calls. */

import { Completed, ConfigurationError, describe, Halted, NotApproved } from "../errors.js";
import type { RecordedCall } from "../history.js";
import { BRIEFLY, type Journal } from "../journal.js";
import { isObject, isRounded, matches, parse, same, some, stringify, toJson, type Json } from "../json.js";
import { success } from "../outcomes.js";
import { Patience } from "../patience.js";
import { Request } from "../request.js";
import { replyData, type ModelReply, type Run } from "../run.js";

export type AnyRun = Pick<Run, "journal">;

export interface Call {
  id: string;
  tool: string;
  args: Json;
  namespace?: string;
  actor?: string;
  /** How many earlier calls of the conversation had this id, as some models give every call the same. */
  nth?: number;
  /** Why `args` is no faithful picture of what would run, if it is not. */
  flaw?: string;
}

/** Whether to run a call. If not, `reason` is for the model. */
export type Verdict = { runs: true; args: Json } | { runs: false; reason: string };

export class Desk {
  readonly #journal: Journal;
  readonly #requests = new WeakMap<Call, Request>();
  /** Approved and unclaimed, for a call that the model has yet to make. */
  readonly #held: { tool: string; args: Json; request: Request }[] = [];
  /** Claimed, and not yet begun. */
  readonly #granted = new Map<string, { call: Call; approval: string }>();
  readonly #begun = new Set<string>();

  /** `unseen` is the result to record for a claimed call that the framework never reported. */
  constructor(run: AnyRun, save: unknown, unseen: object) {
    this.#journal = run.journal;
    if (!this.waits && !save) {
      throw new ConfigurationError("With `wait: false`, give the helper `save`, or the agent could not go on later.");
    }
    this.#journal.cleanups.push(async (error) => {
      const unused = error instanceof Halted ? [] : this.#held.splice(0); // A start after the resume takes them up.
      for (const { request } of unused) await request.withdraw("The model did not make this call.");
      this.release([...this.#granted.keys()], unseen);
    });
  }

  /** Give this result to those of the calls that were claimed and have not begun. */
  release(ids: string[], result: object): void {
    for (const { call } of ids.flatMap((id) => this.#granted.get(id) ?? [])) {
      this.begin(call, "rejected" in result);
      this.end(call.id, result);
    }
  }

  get waits(): boolean {
    return this.#journal.settings.wait !== false;
  }

  /** Wait out a pause, even with `wait: false`, since the framework's state is not saved here. Throw on a halt. */
  obey(): Promise<void> {
    return this.#journal.obey();
  }

  /** Submit every call, so that their cards show together, and then wait for each. Nothing is claimed yet. */
  async ask(calls: Call[]): Promise<void> {
    const requests = [];
    for (const call of calls) requests.push(await this.#requestFor(call));
    const { completion } = this.#journal.history;
    // A late callback. To go on would call the model again, and repeat what it did next.
    if (completion && !this.waits && requests.some((request) => request?.wasAskedBefore(completion.seq))) {
      throw this.endRun(new Completed(completion));
    }
    const waits = await Promise.allSettled(requests.map((request) => request?.wait()));
    for (const wait of waits) if (wait.status === "rejected") throw wait.reason;
  }

  /** Claim a call that `ask` has seen decided, or record that it was refused. */
  async settle(call: Call, takesEdits = false): Promise<Verdict> {
    const verdict = await this.#decided(call, (request, args) => {
      if (takesEdits || same(args, call.args)) return this.#claim(call, request, args);
      return this.#hold(call, request, args, `${call.tool} did not run. The reviewer wants other arguments`);
    });
    if (verdict.runs) await this.#journal.flush(new Patience(BRIEFLY)).catch(() => undefined);
    return verdict;
  }

  /** For a call that the framework has dropped: keep its approval for the next one like it, and say so to the model. */
  async askModelToRepeat(call: Call): Promise<string> {
    const verdict = await this.#decided(call, (request, args) =>
      this.#hold(call, request, args, `${call.tool} has not run yet. It is now approved with these arguments`),
    );
    return verdict.runs ? "" : verdict.reason;
  }

  /** End the run with this error, even if the framework or the program swallows it. */
  endRun(error: unknown): unknown {
    this.#journal.suspended = undefined;
    return (this.#journal.failure = error);
  }

  /** Record that a call begins, under the approval that was claimed for it, if any. */
  begin({ id, tool, args, namespace, actor }: Call, rejected = false): void {
    if (this.#begun.has(id)) return;
    const data = { tool, namespace, args, approval: this.#granted.get(id)?.approval, rejected: rejected || undefined };
    this.#journal.record("tool.called", data, { correlation_id: id, actor });
    this.#granted.delete(id);
    this.#begun.add(id);
  }

  /** Take up a call that an earlier start left open, because an agent inside it had to wait. */
  resume(call: Call): void {
    if (this.#earlier(call, ({ result }) => !result)) this.#begun.add(call.id);
  }

  end(id: string, result: object): void {
    if (this.#begun.delete(id)) this.#journal.record("tool.result", result, { correlation_id: id });
  }

  /** Record that nothing more will be heard of the calls that have begun. */
  abandon(): void {
    for (const id of this.#begun) this.end(id, UNKNOWN);
  }

  succeeded(id: string, result: unknown, more?: object): void {
    this.end(id, { ...success(result), ...more });
  }

  failed(id: string, error: unknown): void {
    this.end(id, { ok: false, error: typeof error === "string" ? error : describe(error) });
  }

  userSaid(content: unknown): void {
    this.#journal.record("message", { role: "user", content });
  }

  modelAsked(model: string, callId: string, actor?: string): void {
    this.#journal.record("model.requested", { model }, { correlation_id: callId, actor });
  }

  modelAnswered(model: string, text: string, reply: ModelReply): void {
    const fields = { correlation_id: reply.callId, actor: reply.actor };
    this.#journal.record("model.responded", replyData(model, text, reply), fields);
  }

  /** The call's request, submitted under an id that is the same in every start. None if it cannot be shown truly. */
  async #requestFor(call: Call): Promise<Request | undefined> {
    const { id, tool, args, namespace, actor, nth = 0 } = call;
    if (call.flaw || holdsLargeInteger(args)) return undefined;
    const index = this.#held.findIndex((held) => held.tool === tool && same(held.args, args));
    let request = this.#requests.get(call) ?? (index < 0 ? undefined : this.#held.splice(index, 1)[0]?.request);
    if (!request) {
      // A call that repeated an edit ran under the edited call's request, and must not get one of its own now.
      const used = nth ? undefined : this.#earlier(call, ({ called }) => !called.rejected)?.called.approval;
      const name = await this.#journal.connection.fingerprint(stringify([tool, args, id]));
      const fields = { tool, args, namespace, correlation_id: id, ...(actor && { actor }) };
      request = new Request(this.#journal, String(used ?? `call-${name}-${nth + 1}`), fields);
      await (used ? request.read() : request.ask());
    }
    this.#requests.set(call, request);
    return request;
  }

  #earlier({ id, tool, args }: Call, test: (recorded: RecordedCall) => boolean): RecordedCall | undefined {
    return this.#journal.history.calls.findLast(
      (each) => each.id === id && each.called.tool === tool && matches(each.called.args, args) && test(each),
    );
  }

  async #decided(call: Call, use: (request: Request, args: Json) => Verdict | Promise<Verdict>): Promise<Verdict> {
    const request = this.#requests.get(call);
    const flaw = call.flaw ?? `${TOO_LARGE}. Pass it as text.`;
    if (!request) return this.#refuse(call, `${call.tool} was not run: ${flaw}`);
    const earlier = this.#journal.history.calls.findLast(({ called }) => called.approval === request.id)?.result;
    if (earlier && request.isClaimed) {
      const how = earlier.rejected ? "was not run" : "was already run, and was not run again";
      return { runs: false, reason: `${call.tool} ${how}. The record says: ${stringify(earlier)}` };
    }
    try {
      const [args] = await request.approved((edited) => {
        if (!isObject(edited)) throw new TypeError("the arguments are not an object");
        if (holdsLargeInteger(edited)) throw new TypeError(TOO_LARGE);
      });
      return await use(request, args);
    } catch (error) {
      if (!(error instanceof NotApproved) || error.status === "unavailable") throw error;
      // A halt leaves an approval unclaimed, for a start after the run is resumed.
      if (error.status === "halted") await this.#journal.look(this.#journal.patience());
      const verdict = earlier ? undefined : this.#refuse(call, error.message, request.id);
      if (error.status === "cancelled") await this.#journal.look(this.#journal.patience());
      return verdict ?? { runs: false, reason: error.message };
    }
  }

  async #claim(call: Call, request: Request, args: Json): Promise<Verdict> {
    await request.claim(args);
    this.#granted.set(call.id, { call: { ...call, args }, approval: request.id });
    return { runs: true, args };
  }

  /** Only the model reads these arguments. In the log, a path's mask would miss them. */
  #hold({ tool }: Call, request: Request, args: Json, why: string): Verdict {
    this.#held.push({ tool, args, request });
    return { runs: false, reason: `${why}: ${stringify(args)}. Call it again with exactly those.` };
  }

  #refuse({ id, tool, args, namespace, actor }: Call, reason: string, approval?: string): Verdict {
    this.#journal.record(
      "tool.called",
      { tool, namespace, args, approval, rejected: true },
      { correlation_id: id, actor },
    );
    this.#journal.record("tool.result", { ok: false, rejected: true, error: reason }, { correlation_id: id });
    return { runs: false, reason };
  }
}

export const NOT_RUN = { ok: false, rejected: true, error: "The agent stopped before it ran." };
export const UNKNOWN = { outcome: "unknown" };
const TOO_LARGE = "an integer is beyond 2^53, and the framework would round it";

function holdsLargeInteger(args: Json): boolean {
  return some(args, (each) => typeof each === "bigint" || isRounded(each));
}

/** A model's arguments as an object. Anything else is still shown, under `input`. */
export function argsOf(given: unknown, isText = false): Json {
  let args = toJson(given);
  try {
    if (isText && typeof args === "string") args = parse(args || "{}");
  } catch {
    // It is shown as the text that it is.
  }
  return isObject(args) ? args : { input: args };
}

/** Whether a tool is among those to ask about, which are all of them unless some are named. */
export function isNamed(tool: string, names: readonly string[] | undefined): boolean {
  return names?.includes(tool) ?? true;
}
