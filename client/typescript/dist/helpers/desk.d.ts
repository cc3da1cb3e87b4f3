/** What the helpers share: gets a framework's tool calls decided, and records its model and tool calls. */
import { type Json } from "../json.js";
import { type ModelReply, type Run } from "../run.js";
export type AnyRun = Pick<Run, "journal">;
export interface Call {
    id: string;
    tool: string;
    args: Json;
    namespace?: string;
    actor?: string;
    /** How many earlier calls of the conversation had this id, as some models give every call the same. */
    nth?: number;
    /** Why `args` is no faithful picture of what would run, if it is not. */
    flaw?: string;
}
/** Whether to run a call. If not, `reason` is for the model. */
export type Verdict = {
    runs: true;
    args: Json;
} | {
    runs: false;
    reason: string;
};
export declare class Desk {
    #private;
    /** `unseen` is the result to record for a claimed call that the framework never reported. */
    constructor(run: AnyRun, save: unknown, unseen: object);
    /** Give this result to those of the calls that were claimed and have not begun. */
    release(ids: string[], result: object): void;
    get waits(): boolean;
    /** Wait out a pause, even with `wait: false`, since the framework's state is not saved here. Throw on a halt. */
    obey(): Promise<void>;
    /** Submit every call, so that their cards show together, and then wait for each. Nothing is claimed yet. */
    ask(calls: Call[]): Promise<void>;
    /** Claim a call that `ask` has seen decided, or record that it was refused. */
    settle(call: Call, takesEdits?: boolean): Promise<Verdict>;
    /** For a call that the framework has dropped: keep its approval for the next one like it, and say so to the model. */
    askModelToRepeat(call: Call): Promise<string>;
    /** End the run with this error, even if the framework or the program swallows it. */
    endRun(error: unknown): unknown;
    /** Record that a call begins, under the approval that was claimed for it, if any. */
    begin({ id, tool, args, namespace, actor }: Call, rejected?: boolean): void;
    /** Take up a call that an earlier start left open, because an agent inside it had to wait. */
    resume(call: Call): void;
    end(id: string, result: object): void;
    /** Record that nothing more will be heard of the calls that have begun. */
    abandon(): void;
    succeeded(id: string, result: unknown, more?: object): void;
    failed(id: string, error: unknown): void;
    userSaid(content: unknown): void;
    modelAsked(model: string, callId: string, actor?: string): void;
    modelAnswered(model: string, text: string, reply: ModelReply): void;
}
export declare const NOT_RUN: {
    ok: boolean;
    rejected: boolean;
    error: string;
};
export declare const UNKNOWN: {
    outcome: string;
};
/** A model's arguments as an object. Anything else is still shown, under `input`. */
export declare function argsOf(given: unknown, isText?: boolean): Json;
/** Whether a tool is among those to ask about, which are all of them unless some are named. */
export declare function isNamed(tool: string, names: readonly string[] | undefined): boolean;
