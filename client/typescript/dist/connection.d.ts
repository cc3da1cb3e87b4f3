/** The HTTP client for one run on one Foldline server. */
import { Unavailable } from "./errors.js";
import { type Json, type JsonObject } from "./json.js";
import type { Patience } from "./patience.js";
/** An event as the server stored it. */
export interface Stored {
    seq: number;
    id: string;
    type: string;
    by: string;
    recorded_at: string;
    actor?: string;
    correlation_id?: string;
    data?: JsonObject;
    change?: JsonObject;
    masked?: string[];
}
/** What the server says of a run. */
export interface Standing {
    control: string;
    last_seq: number;
    state_seq: number | null;
}
export interface Appended extends Standing {
    appended: number;
}
export declare class Connection {
    #private;
    readonly run: string;
    readonly url: string;
    constructor(run: string, url?: string, key?: string);
    /** A stable hash of some text. It is keyed, so it reveals no secret in that text. */
    fingerprint(text: string): Promise<string>;
    /** GET a route of the run, or POST `body` to it, until the server answers. */
    send<T>(route: string, patience: Patience, body?: string): Promise<T>;
    /** The run's records past `after`: none, if there is no such run yet. */
    records(patience: Patience, after?: number): Promise<Stored[]>;
    stateAt(seq: number, patience: Patience): Promise<Json>;
    silence(): Unavailable;
}
