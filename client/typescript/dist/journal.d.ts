/** One start of a run: reads its past, records its events, and notices pauses, halts and others' changes. */
import type { Connection, Stored } from "./connection.js";
import { Suspended } from "./errors.js";
import { History } from "./history.js";
import { Outbox } from "./outbox.js";
import { Patience } from "./patience.js";
import { State } from "./state.js";
export declare const BRIEFLY = 2;
export declare const PAUSE_POLL = 0.5;
export interface Settings {
    actor?: string;
    /** `false` throws `Suspended` where the run would wait for a person. */
    wait?: boolean;
    /** With `wait: false`, where the server calls when the run can go on. */
    callbackUrl?: string;
    /** The longest wait, in seconds, for each decision or for the server. */
    timeout?: number;
    /** `false` adds to an existing run without reading its gates back, as a new turn of a conversation does. */
    resume?: boolean;
}
export declare class Journal {
    #private;
    readonly connection: Connection;
    readonly settings: Settings;
    readonly state: State;
    readonly outbox: Outbox;
    /** Ends the waits that are left when the program has ended. */
    readonly ending: AbortController;
    readonly closed: AbortController;
    /** Why the run must be started again, if it must. It holds even if the program catches the error. */
    suspended: Suspended | undefined;
    /** The same for an error that ends the run, which a stream would only show as one of its parts. */
    failure: unknown;
    /** Each brings a stream to its end, since the program may have stopped reading it. */
    readonly streams: (() => Promise<void>)[];
    /** Whether that kept an agent from finishing. */
    stoppedEarly: boolean;
    /** What has to be done before the run's last event. Each is given the error that ends it, if any. */
    readonly cleanups: ((error: unknown) => Promise<void>)[];
    /** The ids of the requests that this start has claimed, and of those that it has suspended on. */
    readonly claimed: Set<string>;
    readonly awaited: Set<string>;
    history: History;
    constructor(connection: Connection, settings: Settings);
    get isLoaded(): boolean;
    patience(): Patience;
    /** Begin to read the run's past. The program goes on without it if the server is away. */
    open(started: object): Promise<void>;
    /** Wait until the past has been read and the server has every event so far. */
    flush(patience: Patience): Promise<void>;
    /** Record an event. With `mayRepeat`, it is dropped if an earlier start recorded the same. */
    record(type: string, data?: object, fields?: object, mayRepeat?: boolean): void;
    whenLoaded(action: () => void): void;
    suspend(why: string): Suspended;
    /** Throw on a halt, and pick up others' changes of the state. Return whether the run is paused. */
    look(patience: Patience): Promise<boolean>;
    /** Wait out a pause, and throw on a halt. */
    obey(): Promise<void>;
    /** The same, but with `wait: false` a pause suspends. */
    obeyOrSuspend(): Promise<void>;
    isOurs(record: Stored): boolean;
}
