/** Gates and questions. Each is a step: its outcome is recorded, and a run that starts again reads it back. */
import { type Journal } from "./journal.js";
import { type Json } from "./json.js";
type Computed<Args, T> = T | ((args: Args) => T);
export interface RequestOptions {
    /** Seconds. It can only shorten the policy's time. */
    expiresIn?: number;
    /** The user who may not decide it. */
    onBehalfOf?: string;
}
export interface GateOptions<Args, Result> extends RequestOptions {
    summary?: Computed<Args, string>;
    preview?: Computed<Args, {
        before?: unknown;
        after?: unknown;
    }>;
    /** A change of the state that the approval commits. */
    change?: Computed<Args, object>;
    /** Pointers into the state. If one of those values changes first, the request goes stale. */
    dependsOn?: string[];
    /** Pointers into the arguments, to text that the policy reads as a number. */
    decimalArgs?: string[];
    /** Finds the call by this key and not by its position, where the order of calls varies. */
    key?: Computed<Args, string>;
    /** Checks edited arguments, in place of the check that each keeps its type. Throw to refuse them. */
    parse?: (edited: unknown) => Args;
    /** Rebuilds a recorded result that is not plain JSON. */
    decode?: (recorded: Json) => Result;
}
export interface QuestionOptions extends RequestOptions {
    /** A flat JSON Schema. Without one, the answer is text. */
    schema?: object;
    key?: string;
}
export interface GateContext {
    /** The same for this call in every start of the run. */
    idempotencyKey: string;
}
export declare class Steps {
    #private;
    private readonly journal;
    /** Those that have not ended yet. */
    readonly open: Set<Promise<unknown>>;
    /** How many gated functions are running. */
    running: number;
    constructor(journal: Journal);
    gate<Args, Result>(name: string, fn: (args: Args, context: GateContext) => Result | Promise<Result>, given: Args, options: GateOptions<Args, Result>): Promise<Result>;
    question<Answer>(question: string, options: QuestionOptions): Promise<Answer>;
}
export {};
