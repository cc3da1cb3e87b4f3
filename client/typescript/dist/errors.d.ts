/** Every error that the client throws. */
import type { Stored } from "./connection.js";
export declare class FoldlineError extends Error {
    name: string;
}
/** Ends a start that a late callback woke after the run was completed. `execute` then gives the recorded result. */
export declare class Completed extends FoldlineError {
    readonly record: Stored;
    name: string;
    constructor(record: Stored);
}
/** A URL, key, id or option is missing or malformed. */
export declare class ConfigurationError extends FoldlineError {
    name: string;
}
/** The server could not be reached, or asked for a later retry. */
export declare class Unavailable extends FoldlineError {
    readonly retryAfter: number;
    name: string;
    constructor(message: string, retryAfter?: number);
}
/** The server refused a request, and a retry would not help. */
export declare class ServerError extends FoldlineError {
    readonly status: number;
    readonly code: string;
    name: string;
    constructor(message: string, status: number, code: string);
}
/** A gated action did not run, or a question got no answer. `status` says why. */
export declare class NotApproved extends FoldlineError {
    readonly status: string;
    readonly decidedBy: string;
    name: string;
    readonly reason: string;
    constructor(message: string, status: string, reason?: string, decidedBy?: string);
}
/** A reviewer or a policy rule said no. */
export declare class Rejected extends NotApproved {
    name: string;
}
/** The request expired, the wait timed out or the server stayed away. */
export declare class NoAnswer extends NotApproved {
    name: string;
}
/** An answer holds a secret, which the server masks and so cannot pass on. */
export declare class MaskedAnswer extends NotApproved {
    name: string;
}
/** With `wait: false`: the run needs a person. Start it again under the same id when they have answered. */
export declare class Suspended extends FoldlineError {
    name: string;
}
/** A person or a budget halted the run. */
export declare class Halted extends FoldlineError {
    name: string;
}
/** An earlier attempt may have had its effect, so the action was not run again. */
export declare class InDoubt extends FoldlineError {
    name: string;
}
/** The program no longer makes the calls that the run recorded. */
export declare class StepDrift extends FoldlineError {
    name: string;
}
/** Stands in for the error that a gated function threw in an earlier start. */
export declare class StepFailed extends FoldlineError {
    name: string;
}
/** The log holds only a masked or approximate copy of a value that the program needs. */
export declare class Unrestorable extends FoldlineError {
    name: string;
}
/** A callback was not signed with the secret, or is too old. */
export declare class BadCallback extends FoldlineError {
    name: string;
}
export declare function describe(error: unknown): string;
export declare function warn(message: string): void;
