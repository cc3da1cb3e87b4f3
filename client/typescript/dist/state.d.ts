/** The run's state as the program sees it, and the changes to send. No I/O. */
import type { History } from "./history.js";
import { type Json, type JsonObject } from "./json.js";
/**
 * A program that resumes starts from its first line. Until it has passed what the log holds it is behind:
 * it sees the state as it was at that point, and its writes are not sent again.
 */
export declare class State {
    #private;
    private readonly send;
    value: Json;
    /** Whether `value` was read from the log, where secrets are masked. */
    isFromLog: boolean;
    constructor(send: (data: JsonObject, change: JsonObject) => void);
    begin(history: History, latest: Json): void;
    adopt(value: Json): void;
    forgetSent(): void;
    /** A write inside a gated function gets no number, since a resume does not repeat it. */
    write(value: Json, isInsideGate: boolean): void;
    /** Pass a finished step. The log supplies what its function, a reviewer or a revert changed meanwhile. */
    pass(position: string, seq: number, stateAt: (seq: number) => Promise<Json>): Promise<void>;
    /** Stop being behind. What others wrote last wins, and otherwise the program's own value does. */
    catchUp(): void;
}
