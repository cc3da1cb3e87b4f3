/** One start of a run: reads its past, records its events, and notices pauses, halts and others' changes. */

import type { Appended, Connection, Standing, Stored } from "./connection.js";
import { FoldlineError, Halted, Suspended, warn } from "./errors.js";
import { History } from "./history.js";
import { toJson, type Json, type JsonObject } from "./json.js";
import { Outbox } from "./outbox.js";
import { atMost, Patience } from "./patience.js";
import { State } from "./state.js";

export const BRIEFLY = 2;
export const PAUSE_POLL = 0.5;

export interface Settings {
  actor?: string;
  /** `false` throws `Suspended` where the run would wait for a person. */
  wait?: boolean;
  /** With `wait: false`, where the server calls when the run can go on. */
  callbackUrl?: string;
  /** The longest wait, in seconds, for each decision or for the server. */
  timeout?: number;
  /** `false` adds to an existing run without reading its gates back, as a new turn of a conversation does. */
  resume?: boolean;
}

export class Journal {
  readonly state = new State((data, change) => this.#put(this.#event("state.changed", data, { change })));
  readonly outbox: Outbox;
  /** Ends the waits that are left when the program has ended. */
  readonly ending = new AbortController();
  readonly closed = new AbortController();
  /** Why the run must be started again, if it must. It holds even if the program catches the error. */
  suspended: Suspended | undefined;
  /** The same for an error that ends the run, which a stream would only show as one of its parts. */
  failure: unknown;
  /** Each brings a stream to its end, since the program may have stopped reading it. */
  readonly streams: (() => Promise<void>)[] = [];
  /** Whether that kept an agent from finishing. */
  stoppedEarly = false;
  /** What has to be done before the run's last event. Each is given the error that ends it, if any. */
  readonly cleanups: ((error: unknown) => Promise<void>)[] = [];
  /** The ids of the requests that this start has claimed, and of those that it has suspended on. */
  readonly claimed = new Set<string>();
  readonly awaited = new Set<string>();
  history = new History();
  #loading: Promise<void> | undefined;
  /** What the program did before its past was read, which tells whether that is new. */
  #held: (() => void)[] | undefined = [];
  /** The last record that `state` accounts for, and the last that an append has shown. */
  #seen = 0;
  #tail = 0;

  constructor(
    readonly connection: Connection,
    readonly settings: Settings,
  ) {
    this.outbox = new Outbox(
      connection,
      this.closed.signal,
      (reply) => this.#noticeOthers(reply),
      () => this.state.forgetSent(),
    );
  }

  get isLoaded(): boolean {
    return !this.#held;
  }

  patience(): Patience {
    return new Patience(this.settings.timeout, this.ending.signal);
  }

  /** Begin to read the run's past. The program goes on without it if the server is away. */
  async open(started: object): Promise<void> {
    if (this.#loading)
      throw new FoldlineError("This Run has been used. To start it again, make a new Run with its id.");
    const event = this.#event("run.started", started);
    this.#held?.unshift(() => this.#put(event));
    await atMost(BRIEFLY, (this.#loading = this.#load()));
  }

  /** Wait until the past has been read and the server has every event so far. */
  async flush(patience: Patience): Promise<void> {
    if (!this.#loading || this.closed.signal.aborted) throw new FoldlineError("Call this inside `run.execute`.");
    let failure: unknown;
    this.#loading.catch((error: unknown) => (failure = error));
    while (this.#held) {
      await atMost(Math.min(patience.left, 1), this.#loading);
      if (failure) throw failure;
      if (this.#held && !patience.left) throw this.connection.silence();
    }
    await this.outbox.flush(patience);
  }

  /** Record an event. With `mayRepeat`, it is dropped if an earlier start recorded the same. */
  record(type: string, data?: object, fields?: object, mayRepeat = false): void {
    const event = this.#event(type, data, fields);
    this.whenLoaded(() => {
      if (mayRepeat && this.history.takeRepeat(event)) return;
      if (event.change) this.state.forgetSent();
      this.#put(event);
    });
  }

  whenLoaded(action: () => void): void {
    if (this.#held) this.#held.push(action);
    else action();
  }

  suspend(why: string): Suspended {
    return (this.suspended = new Suspended(`Run ${this.connection.run} is suspended: ${why}`));
  }

  /** Throw on a halt, and pick up others' changes of the state. Return whether the run is paused. */
  async look(patience: Patience): Promise<boolean> {
    const before = this.state.value;
    await this.flush(patience);
    const standing = await this.connection.send<Standing>("", patience);
    if (standing.control !== "continue" && standing.control !== "pause") throw await this.#halt(patience);
    if ((standing.state_seq ?? 0) > this.#seen) await this.#readChanges(standing.last_seq, before, patience);
    return standing.control === "pause";
  }

  /** Wait out a pause, and throw on a halt. */
  async obey(): Promise<void> {
    for (let isFirst = true; await this.look(this.patience()); isFirst = false) {
      if (isFirst) warn(`Run ${this.connection.run} is paused. Resume it at ${this.connection.url}/`);
      await this.patience().sleep(PAUSE_POLL);
    }
  }

  /** The same, but with `wait: false` a pause suspends. */
  async obeyOrSuspend(): Promise<void> {
    if (this.settings.wait !== false) await this.obey();
    else if (await this.look(this.patience())) throw this.suspend("it is paused.");
  }

  isOurs(record: Stored): boolean {
    return record.id.startsWith(this.outbox.prefix);
  }

  async #load(): Promise<void> {
    const patience = new Patience(Infinity, this.closed.signal);
    const records = await this.connection.records(patience);
    const history = new History(records);
    const latest = history.changes.length ? await this.connection.stateAt(history.lastSeq, patience) : {};
    this.history = this.settings.resume === false ? new History() : history;
    this.#seen = this.#tail = this.history.lastSeq = history.lastSeq;
    this.state.begin(this.history, latest);
    const held = this.#held;
    this.#held = undefined;
    held?.forEach((action) => action());
  }

  /** A patch must not build on a state that someone else has moved since. */
  async #noticeOthers({ last_seq: last, state_seq: changed, appended }: Appended): Promise<void> {
    const after = Math.max(this.#tail, this.#seen);
    this.#tail = last;
    if (last - appended <= after || (changed ?? 0) <= after) return;
    const records = await this.connection.records(new Patience(Infinity, this.closed.signal), after);
    if (records.some((record) => record.change && !this.isOurs(record))) this.state.forgetSent();
  }

  async #readChanges(until: number, before: Json, patience: Patience): Promise<void> {
    const changes = (await this.connection.records(patience, this.#seen)).filter((record) => record.change);
    if (changes.some((record) => !this.isOurs(record) || record.type !== "state.changed")) {
      const theirs = await this.connection.stateAt(until, patience);
      this.state.catchUp();
      if (this.state.value === before) this.state.adopt(theirs);
      else this.state.forgetSent(); // The program wrote meanwhile, and its write is the later one.
    }
    this.#seen = Math.max(this.#seen, until);
  }

  async #halt(patience: Patience): Promise<Halted> {
    const records = await this.connection.records(patience).catch(() => []);
    const { by = "the console", data } = records.findLast(({ type }) => type === "console.halted") ?? {};
    return new Halted(`Run ${this.connection.run} was halted by ${by}${data?.reason ? `: ${data.reason}` : "."}`);
  }

  #event(type: string, data?: object, fields?: object): JsonObject {
    const actor = (fields as { actor?: string } | undefined)?.actor ?? this.settings.actor;
    return toJson({ time: new Date(), ...fields, type, data, actor }) as JsonObject;
  }

  #put(event: JsonObject): void {
    if (this.closed.signal.aborted) warn(`Run ${this.connection.run} has ended, so a ${event.type} was not recorded.`);
    else this.outbox.put(event);
  }
}
