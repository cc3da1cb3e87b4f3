/** Gates and questions. Each is a step: its outcome is recorded, and a run that starts again reads it back. */

import { copy, digest, withBytes } from "./arguments.js";
import { restore } from "./edits.js";
import { ConfigurationError, describe, NotApproved, Rejected, ServerError, StepDrift } from "./errors.js";
import { randomHex, sha256 } from "./hashes.js";
import type { RecordedStep } from "./history.js";
import { BRIEFLY, type Journal } from "./journal.js";
import { isObject, matches, same, toJson, type Json, type JsonObject } from "./json.js";
import { failure, recordedError, recordedResult, success } from "./outcomes.js";
import { Patience } from "./patience.js";
import { outageAsNo, Request } from "./request.js";

type Computed<Args, T> = T | ((args: Args) => T);

export interface RequestOptions {
  /** Seconds. It can only shorten the policy's time. */
  expiresIn?: number;
  /** The user who may not decide it. */
  onBehalfOf?: string;
}

export interface GateOptions<Args, Result> extends RequestOptions {
  summary?: Computed<Args, string>;
  preview?: Computed<Args, { before?: unknown; after?: unknown }>;
  /** A change of the state that the approval commits. */
  change?: Computed<Args, object>;
  /** Pointers into the state. If one of those values changes first, the request goes stale. */
  dependsOn?: string[];
  /** Pointers into the arguments, to text that the policy reads as a number. */
  decimalArgs?: string[];
  /** Finds the call by this key and not by its position, where the order of calls varies. */
  key?: Computed<Args, string>;
  /** Checks edited arguments, in place of the check that each keeps its type. Throw to refuse them. */
  parse?: (edited: unknown) => Args;
  /** Rebuilds a recorded result that is not plain JSON. */
  decode?: (recorded: Json) => Result;
}

export interface QuestionOptions extends RequestOptions {
  /** A flat JSON Schema. Without one, the answer is text. */
  schema?: object;
  key?: string;
}

export interface GateContext {
  /** The same for this call in every start of the run. */
  idempotencyKey: string;
}

/** What a gate and a question have in common. */
interface Step {
  name: string;
  args: Json;
  decode?: (recorded: Json) => unknown;
  request: object;
  /** Do what the decided request allows. */
  act(request: Request, place: Place): Promise<unknown>;
  onRefused?(request: Request, place: Place, error: NotApproved): void;
}

interface Place {
  position: string;
  attempt: number;
  idempotencyKey: string;
}

export class Steps {
  /** Those that have not ended yet. */
  readonly open = new Set<Promise<unknown>>();
  /** How many gated functions are running. */
  running = 0;
  #count = 0;
  readonly #series: string;

  constructor(private readonly journal: Journal) {
    this.#series = journal.settings.resume === false ? `${randomHex(4)}-` : "";
  }

  async gate<Args, Result>(
    name: string,
    fn: (args: Args, context: GateContext) => Result | Promise<Result>,
    given: Args,
    options: GateOptions<Args, Result>,
  ): Promise<Result> {
    const bytes: Uint8Array[] = [];
    const original = copy(given, bytes); // Before any await, after which the caller could change them.
    let args = toJson(original);
    if (!isObject(args)) throw new ConfigurationError(`${name} takes one object, so that its arguments have names.`);
    const computed = <T>(option: Computed<Args, T>) =>
      typeof option === "function" ? (option as (args: Args) => T)(given) : option;
    const record = (type: string, { position, attempt }: Place, data: object) => {
      const fields = { correlation_id: `call-${position}-${attempt}`, step: name, parent_id: `step-${position}` };
      this.journal.record(type, { ...data, position }, fields);
    };
    const fit = (approved: Json) => {
      if (same(approved, args)) return [original, copy(original, [])];
      const fitted = options.parse ? parsed(options.parse, approved, bytes) : restore(original, approved);
      return [fitted, copy(fitted, [])];
    };
    const fields = toJson({
      tool: name,
      summary: computed(options.summary),
      preview: computed(options.preview),
      change: computed(options.change),
      depends_on: options.dependsOn,
      decimal_args: options.decimalArgs,
      ...requestFields(options),
    }) as JsonObject;
    const hashed = async () => {
      await digest(bytes);
      return bytes.length ? (args = toJson(original)) : args;
    };

    return this.#track<Result>(name, computed(options.key), async () => ({
      name,
      args: await hashed(),
      decode: options.decode,
      request: { ...fields, args },
      act: async (request, place) => {
        const [approved, [fitted, values]] = await request.approved(fit);
        await request.claim(approved);
        const { attempt, idempotencyKey } = place;
        const called = { tool: name, args: approved, approval: request.id, idempotency_key: idempotencyKey, attempt };
        record("tool.called", place, called);
        await this.#lookBriefly();
        // An instance of the caller's own class cannot be copied, so it is looked at once more.
        if (!same(toJson(fitted), approved)) {
          const error = new NotApproved(`${name} was not run: an argument changed while it waited.`, "mismatch");
          record("tool.result", place, { ok: false, rejected: true, error: error.message });
          throw new Thrown(error);
        }
        this.running++;
        try {
          const result = await fn(values as Args, { idempotencyKey });
          record("tool.result", place, success(result));
          return result;
        } catch (error) {
          record("tool.result", place, { ok: false, error: describe(error) });
          throw new Thrown(error);
        } finally {
          this.running--;
        }
      },
      onRefused: (request, place, error) => {
        record("tool.called", place, { tool: name, args, approval: request.id, rejected: true });
        record("tool.result", place, { ok: false, rejected: true, error: error.message });
      },
    }));
  }

  question<Answer>(question: string, options: QuestionOptions): Promise<Answer> {
    const args = toJson({ question, schema: options.schema }) as JsonObject;
    const request = { ...args, ...requestFields(options) };
    const step: Step = { name: "question", args, request, act: (asked) => asked.answer() };
    return this.#track(step.name, options.key, async () => step);
  }

  #track<T>(name: string, key: string | undefined, prepare: () => Promise<Step>): Promise<T> {
    const performed = this.#position(name, key)
      .then(async (position) => this.#perform(await prepare(), position))
      .finally(() => this.open.delete(performed));
    this.open.add(performed);
    return performed as Promise<T>;
  }

  async #perform(step: Step, position: string): Promise<unknown> {
    const { journal } = this;
    const asNo = (error: unknown) => Promise.reject(outageAsNo(error, step.name));
    await journal.flush(journal.patience()).catch(asNo);
    const recorded = this.#recorded(step, position);
    if (recorded?.finished && (!recorded.mayRetry || this.#stands(recordedError(recorded.finished)))) {
      const { finished } = recorded;
      await journal.state.pass(position, finished.seq, (seq) => journal.connection.stateAt(seq, journal.patience()));
      if (!finished.data?.ok) throw recordedError(finished);
      return recordedResult(finished, step.decode);
    }
    journal.state.catchUp();
    // A run that will not wait asks even in a pause, since only a request can bring a callback.
    await (journal.settings.wait === false ? journal.look(journal.patience()) : journal.obey()).catch(asNo);

    const isWaiting = recorded !== undefined && !recorded.finished;
    const attempt = (recorded?.attempt ?? 0) + (isWaiting ? 0 : 1);
    const ownKey = (await sha256(`${journal.connection.run}\n${position}`)).slice(0, 32);
    const place = { position, attempt, idempotencyKey: String(recorded?.started.idempotency_key ?? ownKey) };
    if (!isWaiting) {
      const index = /^\d+$/.test(position) ? Number(position) : position;
      this.#record("step.started", step, place, { idempotency_key: place.idempotencyKey, index, args: step.args });
    }
    return this.#attempt(step, place);
  }

  async #attempt(step: Step, place: Place): Promise<unknown> {
    const id = `step-${place.position.replace("#", "")}-${place.attempt}`;
    const where = { step: step.name, parent_id: `step-${place.position}` };
    const request = new Request(this.journal, id, { ...step.request, ...where });
    try {
      await request.ask();
      await request.wait();
      const result = await step.act(request, place);
      this.#record("step.finished", step, place, success(result));
      await this.#lookBriefly();
      return result;
    } catch (error) {
      if (error instanceof Thrown) {
        this.#record("step.finished", step, place, failure(error.cause));
        throw error.cause;
      }
      if (error instanceof ServerError && error.code === "conflict") {
        throw this.#drift(`The request for ${step.name} is not the one made before: ${error.message}`);
      }
      // Unless the server said that it is unclaimed, an earlier start may have run it. The next one finds out.
      if (!(error instanceof NotApproved) || error.status === "unavailable") throw error;
      // A halt leaves an approval unclaimed, for a start after the run is resumed.
      if (error.status === "halted") await this.journal.look(this.journal.patience());
      step.onRefused?.(request, place, error);
      this.#record("step.finished", step, place, failure(error));
      if (error.status === "cancelled") await this.journal.look(this.journal.patience());
      else await this.#lookBriefly();
      throw error;
    }
  }

  /** Counted before any await, so that it follows the order of the program's calls. */
  async #position(name: string, key: string | undefined): Promise<string> {
    if (key !== undefined) return `#${(await sha256(JSON.stringify(String(key)))).slice(0, 16)}`;
    if (!this.running) return `${this.#series}${++this.#count}`;
    throw new ConfigurationError(`${name} was called while a gated function was running, so it needs a \`key\`.`);
  }

  /** Two requests that expire bring two callbacks. If the second start asked anew, that would go on for ever. */
  #stands(error: Error): boolean {
    const isExpiry = error instanceof NotApproved && error.status === "expired";
    return error instanceof Rejected || (isExpiry && this.journal.settings.callbackUrl !== undefined);
  }

  #recorded({ name, args }: Step, position: string): RecordedStep | undefined {
    const recorded = this.journal.history.steps.get(position);
    if (recorded && recorded.started.name !== name) {
      throw this.#drift(
        `Step ${position} was recorded as ${recorded.started.name}, but the program now calls ${name}.`,
      );
    }
    if (recorded && !matches(recorded.started.args, args)) {
      throw this.#drift(`Step ${position}, ${name}, was recorded with other arguments than it has now.`);
    }
    return recorded;
  }

  #drift(cause: string): StepDrift {
    const message = `${cause} Make the same calls in every start, or use a new run id.`;
    this.journal.record("error", { code: "step_drift", message });
    return new StepDrift(message);
  }

  #record(type: string, { name }: Step, { position, attempt }: Place, data: object): void {
    const fields = { step: name, correlation_id: `step-${position}` };
    this.journal.record(type, { name, position, attempt, ...data }, fields);
  }

  /** Send what was recorded and pick up changes of the state, if the server is there. */
  async #lookBriefly(): Promise<void> {
    await this.journal.look(new Patience(BRIEFLY)).catch(() => undefined);
  }
}

/** Wraps what a gated function threw, which may itself be the refusal of a gate inside it. */
class Thrown {
  constructor(readonly cause: unknown) {}
}

function requestFields({ expiresIn, onBehalfOf }: RequestOptions): object {
  return { expires_in: expiresIn, on_behalf_of: onBehalfOf };
}

/** A parser's own message may quote a secret, and a parser that changes a value would run what nobody approved. */
function parsed<Args>(parse: (edited: unknown) => Args, approved: Json, bytes: Uint8Array[]): Args {
  let values;
  try {
    values = parse(withBytes(approved, bytes));
  } catch {
    throw new TypeError("the gate's `parse` refused it");
  }
  if (!same(toJson(values), approved)) throw new TypeError("the gate's `parse` would change it");
  return values;
}
