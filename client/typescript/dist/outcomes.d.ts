/** How a step's result or error is recorded, and read back on a resume. No I/O. */
import type { Stored } from "./connection.js";
import { type Json, type JsonObject } from "./json.js";
export declare function success(value: unknown): JsonObject;
export declare function failure(error: unknown): JsonObject;
export declare function recordedResult({ data, masked }: Stored, decode?: (result: Json) => unknown): unknown;
export declare function recordedError({ data }: Stored): Error;
