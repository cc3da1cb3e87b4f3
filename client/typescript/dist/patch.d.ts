/** The JSON Patch from one state to the next. */
import { type Json, type JsonObject } from "./json.js";
export declare function childPath(path: string, key: string | number): string;
export declare function makePatch(before: Json, after: Json, path?: string): JsonObject[];
