/** Sends a run's events in order and in batches, under ids that a retry keeps. They are held only in memory. */
import type { Appended, Connection } from "./connection.js";
import { type JsonObject } from "./json.js";
import { Patience } from "./patience.js";
export declare class Outbox {
    #private;
    private readonly connection;
    private readonly closed;
    private readonly onSent;
    private readonly onRefused;
    /** What the id of each event of this start begins with. */
    readonly prefix: string;
    constructor(connection: Connection, closed: AbortSignal, onSent: (reply: Appended) => Promise<void>, onRefused: () => void);
    put(event: JsonObject): void;
    /** Return once the server has every event so far, or throw. */
    flush(patience: Patience): Promise<void>;
}
