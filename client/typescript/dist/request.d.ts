/** The approval protocol for one request: ask, wait for the decision, claim it. Anything but a yes throws. */
import { type Journal } from "./journal.js";
import { type Json } from "./json.js";
export declare class Request {
    #private;
    private readonly journal;
    readonly id: string;
    constructor(journal: Journal, id: string, fields: object);
    get isClaimed(): boolean;
    wasAskedBefore(seq: number): boolean;
    /** Submit it, or find how it stands if an earlier start did. */
    ask(): Promise<void>;
    /** Find how it stands, without asking. */
    read(): Promise<void>;
    /** Wait until it is no longer pending. With `wait: false`, suspend the run instead. */
    wait(): Promise<void>;
    answer(): Promise<Json>;
    /** The approved arguments, with our own values in place of masks. `fit` may convert them, or refuse by throwing. */
    approved<T>(fit: (args: Json) => T): Promise<[Json, T]>;
    /** Take the one right to run. A retry after a lost reply is the same claimant, and another start never is. */
    claim(args: Json): Promise<void>;
    /** Cancel it. If that fails, it expires by itself. */
    withdraw(reason?: string): Promise<void>;
}
export declare function outageAsNo(error: unknown, subject: string): unknown;
