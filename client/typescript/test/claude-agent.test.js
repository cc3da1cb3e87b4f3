/** The helper's hooks, called as the SDK's types say. claude-agent.real.js runs the SDK itself. */

import assert from "node:assert/strict";
import { test } from "node:test";

import { Halted, Run, Suspended } from "foldline-client";
import { gatedQuery } from "foldline-client/claude-agent";

import { approve, edit, reject, Watched } from "./console.js";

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

test("a pause or a halt keeps an approval for the next start, and a late start runs nothing", async () => {
  const [watched, ran] = [new Watched(), []];
  const settings = { save: (saved) => (settings.saved = saved) };
  const again = () => start(watched, scripted(ran, "rm a"), settings, { wait: false });
  await assert.rejects(again(), Suspended);
  await watched.decide(approve);
  await watched.control("pause");
  await assert.rejects(again(), Suspended);
  await watched.control("halt");
  await assert.rejects(again(), Halted);
  await watched.control("resume");
  await again();
  await again();
  assert.deepEqual([ran, (await watched.summary()).outcomes], [["rm a"], ["succeeded"]]);
});

test("a stream that is left early ends a call in hand as unknown, and claims nothing more", async () => {
  const watched = new Watched();
  let late;
  async function* query({ options: { hooks } }) {
    const use = { hook_event_name: "PreToolUse", tool_name: "Bash", tool_input: { command: "rm a" } };
    await hooks.PreToolUse[0].hooks[0]({ ...use, tool_use_id: "a" });
    late = hooks.PreToolUse[0].hooks[0]({ ...use, tool_use_id: "b" });
    await watched.pending();
    yield { type: "system" };
  }
  const running = new Run(watched.id).execute(async (run) => {
    for await (const message of gatedQuery(run, query, { prompt: "Go." })) if (message) break;
    return (await watched.answering(late, approve)).hookSpecificOutput.permissionDecision;
  });
  assert.equal(await watched.answering(running, approve), "deny");
  const { calls, outcomes } = await watched.summary();
  assert.deepEqual([calls, outcomes[1]], [[["Bash", { command: "rm a" }, "unknown"]], "unclaimed"]);
  assert.equal((await watched.events("run.completed"))[0].data.partial, true);
});
