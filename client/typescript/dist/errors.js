/** Every error that the client throws. */
export class FoldlineError extends Error {
    name = "FoldlineError";
}
/** Ends a start that a late callback woke after the run was completed. `execute` then gives the recorded result. */
export class Completed extends FoldlineError {
    record;
    name = "Completed";
    constructor(record) {
        super("The run was completed by an earlier start.");
        this.record = record;
    }
}
/** A URL, key, id or option is missing or malformed. */
export class ConfigurationError extends FoldlineError {
    name = "ConfigurationError";
}
/** The server could not be reached, or asked for a later retry. */
export class Unavailable extends FoldlineError {
    retryAfter;
    name = "Unavailable";
    constructor(message, retryAfter = 0) {
        super(message);
        this.retryAfter = retryAfter;
    }
}
/** The server refused a request, and a retry would not help. */
export class ServerError extends FoldlineError {
    status;
    code;
    name = "ServerError";
    constructor(message, status, code) {
        super(message);
        this.status = status;
        this.code = code;
    }
}
/** A gated action did not run, or a question got no answer. `status` says why. */
export class NotApproved extends FoldlineError {
    status;
    decidedBy;
    name = "NotApproved";
    reason;
    constructor(message, status, reason = "", decidedBy = "") {
        super(message);
        this.status = status;
        this.decidedBy = decidedBy;
        this.reason = reason || message;
    }
}
/** A reviewer or a policy rule said no. */
export class Rejected extends NotApproved {
    name = "Rejected";
}
/** The request expired, the wait timed out or the server stayed away. */
export class NoAnswer extends NotApproved {
    name = "NoAnswer";
}
/** An answer holds a secret, which the server masks and so cannot pass on. */
export class MaskedAnswer extends NotApproved {
    name = "MaskedAnswer";
}
/** With `wait: false`: the run needs a person. Start it again under the same id when they have answered. */
export class Suspended extends FoldlineError {
    name = "Suspended";
}
/** A person or a budget halted the run. */
export class Halted extends FoldlineError {
    name = "Halted";
}
/** An earlier attempt may have had its effect, so the action was not run again. */
export class InDoubt extends FoldlineError {
    name = "InDoubt";
}
/** The program no longer makes the calls that the run recorded. */
export class StepDrift extends FoldlineError {
    name = "StepDrift";
}
/** Stands in for the error that a gated function threw in an earlier start. */
export class StepFailed extends FoldlineError {
    name = "StepFailed";
}
/** The log holds only a masked or approximate copy of a value that the program needs. */
export class Unrestorable extends FoldlineError {
    name = "Unrestorable";
}
/** A callback was not signed with the secret, or is too old. */
export class BadCallback extends FoldlineError {
    name = "BadCallback";
}
export function describe(error) {
    try {
        return String(error);
    }
    catch {
        return "An error with no text";
    }
}
export function warn(message) {
    console.warn(`foldline: ${message}`);
}
