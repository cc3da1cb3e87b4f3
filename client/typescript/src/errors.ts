/** Every error that the client throws. */

import type { Stored } from "./connection.js";

export class FoldlineError extends Error {
  override name = "FoldlineError";
}

/** Ends a start that a late callback woke after the run was completed. `execute` then gives the recorded result. */
export class Completed extends FoldlineError {
  override name = "Completed";

  constructor(readonly record: Stored) {
    super("The run was completed by an earlier start.");
  }
}

/** A URL, key, id or option is missing or malformed. */
export class ConfigurationError extends FoldlineError {
  override name = "ConfigurationError";
}

/** The server could not be reached, or asked for a later retry. */
export class Unavailable extends FoldlineError {
  override name = "Unavailable";

  constructor(
    message: string,
    readonly retryAfter = 0,
  ) {
    super(message);
  }
}

/** The server refused a request, and a retry would not help. */
export class ServerError extends FoldlineError {
  override name = "ServerError";

  constructor(
    message: string,
    readonly status: number,
    readonly code: string,
  ) {
    super(message);
  }
}

/** A gated action did not run, or a question got no answer. `status` says why. */
export class NotApproved extends FoldlineError {
  override name = "NotApproved";
  readonly reason: string;

  constructor(
    message: string,
    readonly status: string,
    reason = "",
    readonly decidedBy = "",
  ) {
    super(message);
    this.reason = reason || message;
  }
}

/** A reviewer or a policy rule said no. */
export class Rejected extends NotApproved {
  override name = "Rejected";
}

/** The request expired, the wait timed out or the server stayed away. */
export class NoAnswer extends NotApproved {
  override name = "NoAnswer";
}

/** An answer holds a secret, which the server masks and so cannot pass on. */
export class MaskedAnswer extends NotApproved {
  override name = "MaskedAnswer";
}

/** With `wait: false`: the run needs a person. Start it again under the same id when they have answered. */
export class Suspended extends FoldlineError {
  override name = "Suspended";
}

/** A person or a budget halted the run. */
export class Halted extends FoldlineError {
  override name = "Halted";
}

/** An earlier attempt may have had its effect, so the action was not run again. */
export class InDoubt extends FoldlineError {
  override name = "InDoubt";
}

/** The program no longer makes the calls that the run recorded. */
export class StepDrift extends FoldlineError {
  override name = "StepDrift";
}

/** Stands in for the error that a gated function threw in an earlier start. */
export class StepFailed extends FoldlineError {
  override name = "StepFailed";
}

/** The log holds only a masked or approximate copy of a value that the program needs. */
export class Unrestorable extends FoldlineError {
  override name = "Unrestorable";
}

/** A callback was not signed with the secret, or is too old. */
export class BadCallback extends FoldlineError {
  override name = "BadCallback";
}

export function describe(error: unknown): string {
  try {
    return String(error);
  } catch {
    return "An error with no text";
  }
}

export function warn(message: string): void {
  console.warn(`foldline: ${message}`);
}
