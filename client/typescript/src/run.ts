/** `Run`, the client's public API: recording, gates and questions. */

import { Connection } from "./connection.js";
import { Completed, ConfigurationError, describe, Halted, InDoubt, Suspended, Unrestorable, warn } from "./errors.js";
import { randomHex } from "./hashes.js";
import { Journal, type Settings } from "./journal.js";
import { holdsMask, toJson } from "./json.js";
import { keepCompletion, leaveToRival, wakeIfMoreToDo } from "./other-starts.js";
import { recordedResult } from "./outcomes.js";
import { Patience } from "./patience.js";
import { Steps, type GateContext, type GateOptions, type QuestionOptions } from "./steps.js";

const CLOSING_SECONDS = 30;
const STOPPED_EARLY = { partial: true, reason: "The stream was closed before its end." };

export interface RunOptions extends Settings {
  name?: string;
  tags?: string[];
  metadata?: object;
  parentRun?: string;
  budget?: { steps?: number; tokens?: number; seconds?: number; repeats?: number; cost?: number };
  /** In place of `FOLDLINE_URL`. */
  url?: string;
  /** In place of `FOLDLINE_KEY`. */
  key?: string;
}

export interface EventFields {
  actor?: string;
  step?: string;
  correlation_id?: string;
  parent_id?: string;
  change?: object;
}

export interface ModelCall {
  /** Where calls overlap, give a request and its response the same one. */
  callId?: string;
  actor?: string;
}

export interface ModelReply extends ModelCall {
  /** It includes the cache's reads and writes. */
  inputTokens?: number;
  /** It includes reasoning. */
  outputTokens?: number;
  cacheReadTokens?: number;
  cacheWriteTokens?: number;
  reasoningTokens?: number;
  cost?: number;
  /** The provider's id, by which a span of the same reply counts once. */
  responseId?: string;
}

/** One start of an agent's run. Under the same id, it resumes. */
export class Run<State = Record<string, unknown>> {
  /** For the helpers, and no part of the public API. */
  readonly journal: Journal;
  readonly #steps: Steps;
  readonly #started: object;

  constructor(
    readonly id = `run-${randomHex(8)}`,
    options: RunOptions = {},
  ) {
    const { name, tags, metadata, parentRun, budget, url, key, ...settings } = options;
    if (!((settings.timeout ?? 0) >= 0)) throw new ConfigurationError("`timeout` is a number of seconds.");
    if (settings.callbackUrl !== undefined && settings.wait !== false) {
      throw new ConfigurationError(
        "`callbackUrl` needs `wait: false`, or it would wake an agent that is still running.",
      );
    }
    this.journal = new Journal(new Connection(id, url, key), settings);
    this.#steps = new Steps(this.journal);
    this.#started = { name, tags, metadata, parent_run: parentRun, budget };
  }

  /** Run the program, and record how it ended. If anything in it was suspended, this throws `Suspended`. */
  async execute<T>(program: (run: this) => T | Promise<T>): Promise<T> {
    await this.journal.open(this.#started);
    const [ended] = await Promise.allSettled([(async () => program(this))()]);
    // A gate beside the one that threw may be running its function, and must record what came of it.
    // With `wait: false`, one in doubt may only be another start's, and the approved ones beside it still run.
    const goesOn = (error: unknown) => error instanceof InDoubt && this.journal.settings.wait === false;
    if (ended.status === "rejected" && !this.journal.suspended && !goesOn(ended.reason)) this.journal.ending.abort();
    while (this.#steps.open.size) await Promise.allSettled(this.#steps.open);
    await Promise.allSettled(this.journal.streams.map((end) => end()));
    const reason = this.journal.failure ?? this.journal.suspended;
    const outcome = reason ? { status: "rejected" as const, reason } : ended;
    if (reason instanceof Suspended && ended.status === "rejected" && ended.reason !== reason)
      reason.cause = ended.reason;
    await this.#close(outcome);
    if (reason instanceof Completed) return recordedResult(reason.record) as T;
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value;
  }

  /** Make each call of `fn` wait for approval, and run at most once, with the approved arguments. */
  gate<Args extends object, Result>(
    name: string,
    fn: (args: Args, context: GateContext) => Result | Promise<Result>,
    options: GateOptions<Args, Result> = {},
  ): (args: Args) => Promise<Result> {
    if (typeof name !== "string" || !name || typeof fn !== "function") {
      throw new ConfigurationError("A gate takes the tool's name, and then its function.");
    }
    return (args) => this.#steps.gate(name, fn, args ?? ({} as Args), options);
  }

  /** Ask a person. An integer beyond 2^53 in the answer is a `bigint`. */
  question<Answer = string>(question: string, options: QuestionOptions = {}): Promise<Answer> {
    return this.#steps.question(question, options);
  }

  /** Wait out a pause, pick up a revert, and throw on a halt. Each gate does this itself. */
  obey(): Promise<void> {
    return this.journal.obeyOrSuspend();
  }

  /** Wait until the server has everything recorded so far. */
  flush(): Promise<void> {
    return this.journal.flush(this.journal.patience());
  }

  // Recording: none of this waits for the server, or throws.

  event(type: string, data?: object, fields?: EventFields): void {
    this.journal.record(type, data, fields, !this.#steps.running);
  }

  message(role: string, content: unknown): void {
    this.event("message", { role, content });
  }

  /** Record what a model is about to be sent, in OpenAI's, Anthropic's or Gemini's shape. */
  modelRequest(model: string, messages: unknown[], { tools, ...call }: ModelCall & { tools?: unknown[] } = {}): void {
    this.event("model.requested", { model, messages, tools }, { correlation_id: call.callId, actor: call.actor });
  }

  modelResponse(model: string, content: unknown, reply: ModelReply = {}): void {
    this.event("model.responded", replyData(model, content, reply), {
      correlation_id: reply.callId,
      actor: reply.actor,
    });
  }

  /** Record the whole state. Only what changed is sent. */
  setState(state: State): void {
    const [{ journal }, value, isInsideGate] = [this, toJson(state), this.#steps.running > 0];
    if (!journal.isLoaded) journal.state.value = value;
    journal.whenLoaded(() => journal.state.write(value, isInsideGate));
  }

  /** A copy of the state, with any revert or approved change that the client has seen. */
  get state(): State {
    const { value, isFromLog } = this.journal.state;
    if (isFromLog && holdsMask(value)) {
      const advice = "Keep secrets out of the state, or call `setState` with the real values.";
      throw new Unrestorable(`The state was read back from the log, where a secret in it is masked. ${advice}`);
    }
    return toJson(value) as State;
  }

  checkpoint(label?: string): void {
    this.event("checkpoint", { label });
  }

  /** The attributes that send an OpenTelemetry span to this run. */
  get spanAttributes(): Record<string, string> {
    return { "foldline.run": this.id, "foldline.scope": "span" };
  }

  async #close(outcome: PromiseSettledResult<unknown>): Promise<void> {
    const { journal } = this;
    const patience = new Patience(Math.min(journal.settings.timeout ?? Infinity, CLOSING_SECONDS));
    try {
      for (const cleanup of journal.cleanups) await cleanup(outcome.status === "rejected" && outcome.reason);
      if (outcome.status === "fulfilled") {
        journal.whenLoaded(() => journal.state.catchUp());
        journal.record("run.completed", { result: outcome.value, ...(journal.stoppedEarly && STOPPED_EARLY) });
      } else if (outcome.reason instanceof Completed) {
        journal.record("run.completed", outcome.reason.record.data);
      } else if (outcome.reason instanceof Suspended || outcome.reason instanceof Halted) {
        // Unlike the other two endings, this keeps a pending request open for the next start.
        journal.record("run.interrupted", { reason: describe(outcome.reason) });
      } else if (!(outcome.reason instanceof InDoubt && (await leaveToRival(journal, patience)))) {
        journal.record("run.failed", { error: describe(outcome.reason) });
      }
      await journal.flush(patience);
      if (outcome.status === "rejected" && (outcome.reason instanceof Suspended || outcome.reason instanceof InDoubt)) {
        await keepCompletion(journal, patience);
        await wakeIfMoreToDo(journal, outcome.reason, patience);
      }
    } catch (error) {
      warn(`Events of run ${this.id} were not recorded. ${describe(error)}`);
    }
    journal.ending.abort();
    journal.closed.abort();
  }
}

export function replyData(model: string, content: unknown, reply: ModelReply): object {
  const usage = {
    input_tokens: reply.inputTokens ?? 0,
    output_tokens: reply.outputTokens ?? 0,
    cache_read_tokens: reply.cacheReadTokens || undefined,
    cache_write_tokens: reply.cacheWriteTokens || undefined,
    reasoning_tokens: reply.reasoningTokens || undefined,
    cost: reply.cost,
  };
  return { model, content, usage, response_id: reply.responseId };
}
