/** A gate's own copy of its arguments. Only what a card can show faithfully is copied, and the rest is refused. */
import { type Json } from "./json.js";
type Bytes = Uint8Array | ArrayBuffer;
/** A copy that shares nothing with `value` but its instances with `toJSON`. Bytes are taken only with a `found` to list them in. */
export declare function copy(value: unknown, found?: Bytes[], path?: string, within?: unknown[]): unknown;
/** From here on `toJson` shows these bytes with their SHA-256, so that other bytes are other arguments. */
export declare function digest(found: Bytes[]): Promise<void>;
/** A copy of edited arguments, with the bytes back in place of the text that stood for them. */
export declare function withBytes(edited: Json, found: Bytes[]): unknown;
export {};
