/** Deadlines, retries and backoff for waits on the server. All times are in seconds. */
export declare function sleep(seconds: number, signal?: AbortSignal): Promise<void>;
/** Wait until the work has ended, however it ends, but no longer than `seconds`. */
export declare function atMost(seconds: number, work: Promise<unknown>): Promise<void>;
/** The deadline of one wait: `timeout` in all, or else ten minutes at a stretch without the server. */
export declare class Patience {
    #private;
    readonly signal?: AbortSignal | undefined;
    constructor(timeout?: number, signal?: AbortSignal | undefined);
    get left(): number;
    sleep(seconds: number): Promise<void>;
    /** Call `attempt` until the server answers, or throw `Unavailable` at the deadline. */
    retry<T>(attempt: () => Promise<T>): Promise<T>;
}
