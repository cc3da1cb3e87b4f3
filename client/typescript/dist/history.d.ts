/** A run's stored records, folded into what a new start needs. No I/O. */
import type { Stored } from "./connection.js";
import { type JsonObject } from "./json.js";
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
export declare class History {
    #private;
    readonly steps: Map<string, RecordedStep>;
    readonly calls: RecordedCall[];
    /** The seq of each change of the state, and its number if the program will write it again. */
    readonly changes: {
        seq: number;
        write: number | undefined;
    }[];
    /** The position of the step that was begun last. */
    lastPosition: string | undefined;
    lastSeq: number;
    /** In milliseconds since 1970. */
    lastClaimAt: number;
    /** The `run.completed` that ended the run, if nothing has been asked or claimed since. */
    completion: Stored | undefined;
    constructor(records?: Stored[]);
    /** Whether an earlier start recorded this event. Each record matches once. */
    takeRepeat(event: JsonObject): boolean;
}
