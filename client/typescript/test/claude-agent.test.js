/** The helper's hooks, called as the SDK's types say. claude-agent.real.js runs the SDK itself. */

import assert from "node:assert/strict";
import { test } from "node:test";

import { Run, Suspended } from "foldline-client";
import { gatedQuery } from "foldline-client/claude-agent";

import { edit, reject, Watched } from "./console.js";

/** A `query` that tries each command in turn, and adds to `ran` what its hooks let through. */
function scripted(ran, ...commands) {
  return async function* ({ options: { hooks } }) {
    const call = (name, input) => hooks[name].at(-1).hooks[0]({ hook_event_name: name, session_id: "s", ...input });
    for (const command of commands) {
      const use = { tool_use_id: crypto.randomUUID(), tool_name: "Bash", tool_input: { command } };
      const { hookSpecificOutput: said, continue: goesOn } = await call("PreToolUse", use);
      if (said?.permissionDecision !== "deny") {
        use.tool_input = said?.updatedInput ?? use.tool_input;
        ran.push(use.tool_input.command);
        await call("PostToolUse", { ...use, tool_response: "ok" });
      }
      if (goesOn === false) break;
    }
    yield { type: "result" };
  };
}

function start(watched, query, settings, options) {
  return new Run(watched.id, options).execute(async (run) => {
    await Array.fromAsync(gatedQuery(run, query, { prompt: "Go." }, settings));
  });
}

test("the hook passes an edit on, and denies a rejection", async () => {
  const [watched, ran] = [new Watched(), []];
  await watched.answering(start(watched, scripted(ran, "rm a", "rm b")), edit({ command: "ls" }), reject);
  assert.deepEqual([ran, (await watched.summary()).outcomes], [["ls"], ["succeeded", null]]);
});

test("the hook stops the session, and its approval goes to the call that repeats it", async () => {
  const [watched, ran] = [new Watched(), []];
  const settings = { save: (saved) => (settings.saved = saved) };
  await assert.rejects(start(watched, scripted(ran, "rm a"), settings, { wait: false }), Suspended);
  await watched.decide(edit({ command: "ls" }));
  await start(watched, scripted(ran, "ls"), settings, { wait: false });
  assert.deepEqual([ran, (await watched.summary()).outcomes], [["ls"], ["succeeded"]]);
});
