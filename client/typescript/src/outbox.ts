/** Sends a run's events in order and in batches, under ids that a retry keeps. They are held only in memory. */

import type { Appended, Connection } from "./connection.js";
import { ServerError, warn } from "./errors.js";
import { randomHex } from "./hashes.js";
import { stringify, type JsonObject } from "./json.js";
import { atMost, Patience } from "./patience.js";

const BATCH_EVENTS = 500;
const BATCH_CHARACTERS = 4 << 20;
const GATHER_MS = 50;

export class Outbox {
  /** What the id of each event of this start begins with. */
  readonly prefix = `${randomHex(8)}-`;
  readonly #queue: string[] = [];
  #made = 0;
  #sent = 0;
  #sending: Promise<void> | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;
  #trouble: unknown;

  constructor(
    private readonly connection: Connection,
    private readonly closed: AbortSignal,
    private readonly onSent: (reply: Appended) => Promise<void>,
    private readonly onRefused: () => void,
  ) {}

  put(event: JsonObject): void {
    this.#queue.push(stringify({ ...event, id: `${this.prefix}${++this.#made}` }));
    this.#timer ??= setTimeout(() => void this.#send(), GATHER_MS);
  }

  /** Return once the server has every event so far, or throw. */
  async flush(patience: Patience): Promise<void> {
    const goal = this.#made;
    while (this.#sent < goal) {
      await atMost(Math.min(Math.max(patience.left, 1), 60), this.#send());
      if (this.#sent < goal && (this.#trouble || !patience.left)) {
        throw this.#trouble ?? this.connection.silence();
      }
    }
  }

  /** Send one batch, unless one is on its way. */
  #send(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#trouble = undefined;
    return (this.#sending ??= this.#deliver(this.#batchSize())
      .catch((error: unknown) => void (this.#trouble = error))
      .finally(() => {
        this.#sending = undefined;
        if (this.#queue.length && !this.#trouble && !this.closed.aborted) void this.#send();
      }));
  }

  #batchSize(): number {
    let characters = 0;
    const last = this.#queue.findIndex(
      (event, index) => (characters += event.length) >= BATCH_CHARACTERS || index + 1 === BATCH_EVENTS,
    );
    return last < 0 ? this.#queue.length : last + 1;
  }

  async #deliver(count: number): Promise<void> {
    if (!count) return;
    try {
      await this.#post(this.#queue.slice(0, count));
    } catch (error) {
      if (!isAboutAnEvent(error)) throw error;
      if (count > 1) {
        // A batch is all or nothing, so halve it until the bad event is alone.
        await this.#deliver(count >> 1);
        return this.#deliver(count - (count >> 1));
      }
      this.onRefused();
      warn(`An event of run ${this.connection.run} was refused: ${error.message}`);
      const data = { code: "event_refused", message: `An event could not be recorded: ${error.message}` };
      await this.#post([stringify({ id: `${this.prefix}refused-${this.#sent}`, type: "error", data })]);
    }
    this.#queue.splice(0, count);
    this.#sent += count;
  }

  async #post(events: string[]): Promise<void> {
    const patience = new Patience(Infinity, this.closed);
    await this.onSent(await this.connection.send("/events", patience, `[${events.join(",")}]`));
  }
}

function isAboutAnEvent(error: unknown): error is ServerError {
  if (!(error instanceof ServerError)) return false;
  const { status, code } = error;
  return status === 413 || ([400, 409, 422].includes(status) && code !== "") || code.includes("reserved");
}
