/** Deadlines, retries and backoff for waits on the server. All times are in seconds. */

import { Unavailable } from "./errors.js";

const LONGEST_OUTAGE = 600;

export function sleep(seconds: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : seconds * 1000);
    signal?.addEventListener("abort", wake);
  });
}

/** Wait until the work has ended, however it ends, but no longer than `seconds`. */
export async function atMost(seconds: number, work: Promise<unknown>): Promise<void> {
  const timer = new AbortController();
  await Promise.race([work.catch(() => undefined), sleep(seconds, timer.signal)]);
  timer.abort();
}

/** The deadline of one wait: `timeout` in all, or else ten minutes at a stretch without the server. */
export class Patience {
  readonly #end: number;

  constructor(
    timeout = Infinity,
    readonly signal?: AbortSignal,
  ) {
    this.#end = now() + timeout;
  }

  get left(): number {
    return this.signal?.aborted ? 0 : Math.max(0, this.#end - now());
  }

  sleep(seconds: number): Promise<void> {
    return sleep(Math.min(seconds, this.left), this.signal);
  }

  /** Call `attempt` until the server answers, or throw `Unavailable` at the deadline. */
  async retry<T>(attempt: () => Promise<T>): Promise<T> {
    let since: number | undefined;
    for (let failures = 0; ; failures++) {
      try {
        return await attempt();
      } catch (error) {
        since ??= now();
        const isOver = !this.left || (this.#end === Infinity && now() - since > LONGEST_OUTAGE);
        if (!(error instanceof Unavailable) || isOver) throw error;
        const backoff = Math.min(0.1 * 2 ** failures, 5) * (0.5 + Math.random() / 2);
        await this.sleep(Math.max(error.retryAfter, backoff));
      }
    }
  }
}

function now(): number {
  return performance.now() / 1000;
}
