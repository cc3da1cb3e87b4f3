/** A run's stored records, folded into what a new start needs. No I/O. */

import type { Stored } from "./connection.js";
import { matches, type JsonObject } from "./json.js";

/** The latest recorded attempt of the gate or question at one position. */
export interface RecordedStep {
  started: JsonObject;
  attempt: number;
  finished?: Stored;
  /** Whether its function was called, and so may have had its effect even if it threw. */
  ran?: boolean;
  /** Whether it was refused and that ended the run, so that the program never went on from it. */
  mayRetry?: boolean;
}

export interface RecordedCall {
  id: string | undefined;
  called: JsonObject;
  result?: JsonObject;
}

// What the client and the server write by themselves. The rest is the program's, which says it again when it resumes.
const OWN = /^(step|run|approval|console|reported)\./;

export class History {
  readonly steps = new Map<string, RecordedStep>();
  readonly calls: RecordedCall[] = [];
  /** The seq of each change of the state, and its number if the program will write it again. */
  readonly changes: { seq: number; write: number | undefined }[] = [];
  /** The position of the step that was begun last. */
  lastPosition: string | undefined;
  lastSeq = 0;
  /** In milliseconds since 1970. */
  lastClaimAt = 0;
  /** The `run.completed` that ended the run, if nothing has been asked or claimed since. */
  completion: Stored | undefined;
  readonly #said = new Map<string, Stored[]>();
  /** The gates whose functions are running. What those record is not said again. */
  readonly #running = new Set<string>();
  #latestFailures: RecordedStep[] = [];

  constructor(records: Stored[] = []) {
    for (const record of records) this.#add(record);
  }

  /** Whether an earlier start recorded this event. Each record matches once. */
  takeRepeat(event: JsonObject): boolean {
    const said = this.#said.get(String(event.type)) ?? [];
    const index = said.findIndex((record) =>
      (["data", "change", "actor"] as const).every((name) => matches(record[name] ?? {}, event[name] ?? {})),
    );
    return index >= 0 && said.splice(index, 1).length > 0;
  }

  #add(record: Stored): void {
    const { type, seq, data = {} } = record;
    this.lastSeq = seq;
    if (record.change) this.changes.push({ seq, write: typeof data.write === "number" ? data.write : undefined });
    if (data.span) return; // A trace repeats what the program recorded.
    if (type === "approval.claimed") this.lastClaimAt = Date.parse(record.recorded_at);
    if (type === "run.completed") this.completion = record;
    if (/^(approval\.(requested|claimed)|run\.failed)$/.test(type)) this.completion = undefined;
    if (typeof data.position === "string") this.#addToStep(record, data.position, data);
    if (type === "tool.called") this.calls.push({ id: record.correlation_id, called: data });
    if (type === "tool.result") {
      const call = this.calls.findLast(({ id }) => id === record.correlation_id);
      if (call) call.result ??= data;
    }
    if (type === "run.failed" || (type === "run.interrupted" && !String(data.reason).startsWith("Suspended"))) {
      for (const step of this.#latestFailures) step.mayRetry = !step.ran;
    }
    if ((type === "run.completed" || type === "run.failed") && !this.steps.size) {
      this.#said.clear(); // With nothing to resume, a run that has ended starts afresh.
      this.changes.forEach((change) => (change.write = undefined));
    }
    if (type === "run.started") this.#running.clear();
    if (OWN.test(type) || this.#running.size) return;
    if (!this.#said.has(type)) this.#said.set(type, []);
    this.#said.get(type)?.push(record);
  }

  #addToStep(record: Stored, position: string, data: JsonObject): void {
    const [step, attempt] = [this.steps.get(position), Number(data.attempt ?? 1)];
    if (record.type === "tool.called") this.#running.add(position);
    if (record.type === "tool.called" && step && !data.rejected) Object.assign(step, { ran: true, mayRetry: false });
    if (record.type === "tool.result") this.#running.delete(position);
    // Two starts at once may both begin an attempt. Only one can claim it, and its success stands.
    if (record.type === "step.started" && attempt > (step?.attempt ?? 0)) {
      this.steps.set(position, { started: data, attempt });
      if (!step) this.lastPosition = position;
      this.#latestFailures = [];
    } else if (record.type === "step.finished" && step?.attempt === attempt && !step.finished?.data?.ok) {
      step.finished = record;
      if (!data.ok) this.#latestFailures.push(step);
    }
  }
}
