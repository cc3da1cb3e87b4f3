/** The JSON Patch from one state to the next. */

import { isObject, same, type Json, type JsonObject } from "./json.js";

export function childPath(path: string, key: string | number): string {
  return `${path}/${String(key).replaceAll("~", "~0").replaceAll("/", "~1")}`;
}

export function makePatch(before: Json, after: Json, path = ""): JsonObject[] {
  if (Array.isArray(before) && Array.isArray(after)) return patchList(before, after, path);
  if (!isObject(before) || !isObject(after)) return same(before, after) ? [] : [{ op: "replace", path, value: after }];
  const gone = Object.keys(before).filter((key) => !Object.hasOwn(after, key));
  return [
    ...gone.map((key) => ({ op: "remove", path: childPath(path, key) })),
    ...Object.entries(after).flatMap(([key, value]) =>
      Object.hasOwn(before, key)
        ? makePatch(before[key] ?? null, value, childPath(path, key))
        : [{ op: "add", path: childPath(path, key), value }],
    ),
  ];
}

/** Items that both lists end with are left alone, so that an insert or a removal is one operation. */
function patchList(before: Json[], after: Json[], path: string): JsonObject[] {
  let [old, now] = [before.length, after.length];
  while (old && now && same(before[old - 1], after[now - 1])) [old, now] = [old - 1, now - 1];
  return [
    ...after.slice(0, now).flatMap((value, index) => {
      const at = childPath(path, index);
      return index < old ? makePatch(before[index] ?? null, value, at) : [{ op: "add", path: at, value }];
    }),
    ...before.slice(now, old).map(() => ({ op: "remove", path: childPath(path, now) })),
  ];
}
