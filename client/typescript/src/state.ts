/** The run's state as the program sees it, and the changes to send. No I/O. */

import type { History } from "./history.js";
import { matches, type Json, type JsonObject } from "./json.js";
import { makePatch } from "./patch.js";

/**
 * A program that resumes starts from its first line. Until it has passed what the log holds it is behind:
 * it sees the state as it was at that point, and its writes are not sent again.
 */
export class State {
  value: Json = {};
  /** Whether `value` was read from the log, where secrets are masked. */
  isFromLog = false;
  /** What the server has, if that is known. */
  #sent: Json | undefined = {};
  #writes = 0;
  #behind: History | undefined;
  #hasPassedSteps = false;
  /** The last record that `value` accounts for, while it is behind. */
  #cursor = 0;

  constructor(private readonly send: (data: JsonObject, change: JsonObject) => void) {}

  begin(history: History, latest: Json): void {
    this.#sent = latest;
    this.#hasPassedSteps = !history.steps.size;
    if (history.steps.size || history.changes.some(({ write }) => write)) this.#behind = history;
    else this.adopt(latest);
  }

  adopt(value: Json): void {
    this.value = this.#sent = value;
    this.isFromLog = true;
  }

  forgetSent(): void {
    this.#sent = undefined;
  }

  /** A write inside a gated function gets no number, since a resume does not repeat it. */
  write(value: Json, isInsideGate: boolean): void {
    this.value = value;
    this.isFromLog = false;
    if (!isInsideGate) this.#writes++;
    if (!this.#behind) return this.#sendChange(isInsideGate ? {} : { write: this.#writes });
    const recorded = this.#behind.changes.find(({ write }) => write === this.#writes);
    this.#cursor = Math.max(this.#cursor, recorded?.seq ?? 0);
    this.#catchUpIfDue();
  }

  /** Pass a finished step. The log supplies what its function, a reviewer or a revert changed meanwhile. */
  async pass(position: string, seq: number, stateAt: (seq: number) => Promise<Json>): Promise<void> {
    if (!this.#behind) return;
    if (this.#othersChanged(seq)) [this.value, this.isFromLog] = [await stateAt(seq), true];
    this.#cursor = Math.max(this.#cursor, seq);
    this.#hasPassedSteps ||= position === this.#behind?.lastPosition;
    this.#catchUpIfDue();
  }

  /** Stop being behind. What others wrote last wins, and otherwise the program's own value does. */
  catchUp(): void {
    if (!this.#behind) return;
    const [theirs, hasMissed] = [this.#sent ?? {}, this.#behind.changes.some(({ seq }) => seq > this.#cursor)];
    this.#behind = undefined;
    if (matches(theirs, this.value)) this.#sent = this.value;
    else if (hasMissed) this.adopt(theirs);
    else this.#sendChange({ write: this.#writes });
  }

  #catchUpIfDue(): void {
    if (this.#hasPassedSteps && !this.#behind?.changes.some(({ write = 0 }) => write > this.#writes)) this.catchUp();
  }

  #othersChanged(until: number): boolean {
    return this.#behind?.changes.some(({ seq, write }) => !write && this.#cursor < seq && seq <= until) ?? false;
  }

  #sendChange(data: JsonObject): void {
    const before = this.#sent;
    this.#sent = this.value;
    // A snapshot when the server's state is unknown, since a patch could change the wrong values.
    if (before === undefined) return this.send(data, { snapshot: this.value });
    const patch = makePatch(before, this.value);
    if (patch.length) this.send(data, { patch });
  }
}
