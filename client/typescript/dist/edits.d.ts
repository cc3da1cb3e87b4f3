/** Turns approved arguments back into the caller's values. What does not fit throws a TypeError that quotes no value. */
import { type Json } from "./json.js";
/** The approved arguments, with our own value at each of the `masked` pointers. */
export declare function unmask(approved: Json, ours: Json | undefined, masked: string[], path?: string): Json;
/** A copy of `approved` in the types of `original`. Types are gone at run time, so the original is all there is to go by. */
export declare function restore(original: unknown, approved: Json, path?: string): unknown;
export declare function typeName(value: unknown): string;
