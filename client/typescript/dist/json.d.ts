/** JSON that keeps every digit of an integer: one beyond 2^53 is a `bigint`, in both directions. */
export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export type JsonObject = {
    [key: string]: Json;
};
export declare const MAX_DEPTH = 100;
export declare const TOO_DEEP = "<circular or nested too deeply>";
/** The SHA-256 of bytes that a gate has copied. Web Crypto cannot work one out without an await. */
export declare const DIGESTS: WeakMap<object, string>;
export declare function isObject(value: unknown): value is JsonObject;
/** Whether it is a `number` too large to tell from its neighbours, so that digits may be lost already. */
export declare function isRounded(value: unknown): boolean;
/** Whether the test holds for the value, or for any value inside it. */
export declare function some(value: Json, test: (each: Json) => boolean): boolean;
/** A detached JSON copy of any value. It never throws: what has no JSON form becomes text. */
export declare function toJson(value: unknown, within?: unknown[]): Json;
/** Whether the log gives this value back as it is. */
export declare function isPlain(value: unknown, depth?: number): boolean;
export declare function stringify(value: Json): string;
/** Node 20 does not show a reviver a number's digits, so large integers pass through `JSON.parse` as marked text. */
export declare function parse(text: string): Json;
export declare function same(left: Json | undefined, right: Json | undefined): boolean;
/** Whether `recorded` could be `ours` after the server masked it. */
export declare function matches(recorded: Json | undefined, ours: Json | undefined): boolean;
export declare function holdsMask(value: Json): boolean;
export declare function hasSameKeys(left: JsonObject, right: JsonObject): boolean;
