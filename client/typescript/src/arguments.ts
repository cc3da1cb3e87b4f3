/** A gate's own copy of its arguments. Only what a card can show faithfully is copied, and the rest is refused. */

import { typeName } from "./edits.js";
import { ConfigurationError } from "./errors.js";
import { sha256 } from "./hashes.js";
import { DIGESTS, isObject, MAX_DEPTH, toJson, type Json } from "./json.js";
import { childPath } from "./patch.js";

type Bytes = Uint8Array | ArrayBuffer;

const INSTEAD: Record<string, string> = {
  URLSearchParams: "`String(params)`",
  FormData: "its fields as a plain object",
  Blob: "`await blob.arrayBuffer()`",
  File: "`await file.arrayBuffer()`",
  Promise: "what it resolves to",
};

/** A copy that shares nothing with `value` but its instances with `toJSON`. Bytes are taken only with a `found` to list them in. */
export function copy(value: unknown, found?: Bytes[], path = "args", within: unknown[] = []): unknown {
  const refusal = (what: string, instead: string) =>
    new ConfigurationError(`${path} ${what}, which a reviewer cannot be shown. Pass ${instead}.`);
  if (value === undefined) throw refusal("is undefined", "null");
  if (typeof value === "function" || typeof value === "symbol") throw refusal(`is a ${typeof value}`, "its name");
  if (typeof value !== "object" || value === null) return value;
  if (within.includes(value) || within.length >= MAX_DEPTH) throw refusal("is circular or too deep", "an id");
  const inner = (item: unknown, key: string | number) => copy(item, found, childPath(path, key), [...within, value]);
  const members = (entries: [unknown, unknown][]) =>
    entries.flatMap(([key, item]) => {
      if (typeof key !== "string") throw refusal("has a key that is not text", "text keys");
      return item === undefined ? [] : [[key, inner(item, key)] as const];
    });
  const type = typeName(value);

  if (ArrayBuffer.isView(value) || type === "ArrayBuffer") {
    if (!found) throw refusal("holds bytes", "text");
    if (!["Buffer", "Uint8Array", "ArrayBuffer"].includes(type)) throw refusal(`is a ${type}`, "an array");
    // A Buffer's own `slice` shares its memory.
    const bytes = type === "ArrayBuffer" ? (value as ArrayBuffer).slice(0) : Uint8Array.prototype.slice.call(value);
    return (found.push(bytes), bytes);
  }
  if (Array.isArray(value) || isObject(value)) {
    const keys = Reflect.ownKeys(value).filter((key) => Object.prototype.propertyIsEnumerable.call(value, key));
    const getter = keys.find((key) => Object.getOwnPropertyDescriptor(value, key)?.get);
    if (getter !== undefined) throw refusal(`has the getter ${String(getter)}`, "its value");
    if (Array.isArray(value)) return Array.from(value, inner);
    return Object.fromEntries(members(keys.map((key) => [key, Reflect.get(value, key)])));
  }
  if (value instanceof Date && Number.isNaN(value.getTime())) throw refusal("is an invalid Date", "a valid one");
  if (value.constructor === Date) return new Date(value as Date);
  if (value.constructor === URL) return new URL(value as URL);
  if (value.constructor === RegExp) return new RegExp(value as RegExp);
  if (value.constructor === Set) return new Set(Array.from(value as Set<unknown>, inner));
  if (value.constructor === Map) return new Map(members([...(value as Map<unknown, unknown>)]));
  if (!("toJSON" in value) || typeof value.toJSON !== "function") {
    throw refusal(`is an instance of ${type}`, INSTEAD[type] ?? "plain data, or give its class a `toJSON`");
  }
  copy(value.toJSON(), undefined, path, [...within, value]);
  return value;
}

/** From here on `toJson` shows these bytes with their SHA-256, so that other bytes are other arguments. */
export async function digest(found: Bytes[]): Promise<void> {
  for (const bytes of found) DIGESTS.set(bytes, await sha256(bytes));
}

/** A copy of edited arguments, with the bytes back in place of the text that stood for them. */
export function withBytes(edited: Json, found: Bytes[]): unknown {
  if (Array.isArray(edited)) return edited.map((item) => withBytes(item, found));
  if (!isObject(edited)) return found.find((bytes) => toJson(bytes) === edited) ?? edited;
  return Object.fromEntries(Object.entries(edited).map(([key, item]) => [key, withBytes(item, found)]));
}
