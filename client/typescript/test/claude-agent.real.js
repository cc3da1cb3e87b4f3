/** The real Claude Agent SDK and its program, against a mock of the API. `make test-claude` runs it with only loopback. */

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtemp, readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { networkInterfaces } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";

import { query } from "@anthropic-ai/claude-agent-sdk";
import { Run, Suspended } from "foldline-client";
import { gatedQuery } from "foldline-client/claude-agent";

import { work } from "../examples/claude-agent.ts";
import { approve, edit, reject, Watched } from "./console.js";

assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "Run this with `make test-claude`.");

const append = (word) => ({ command: `echo ${word} >> ledger.txt` });

/** Options for a session whose model makes these turns of Bash calls, and then says "Done." */
async function scripted(t, ...turns) {
  const server = createServer(async (request, response) => {
    const body = request.method === "POST" ? await json(request) : {};
    if (!body.stream) return response.writeHead(404).end();
    const send = (type, more) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...more })}\n\n`);
    const calls = (body.tools?.length && turns.shift()) || [];
    const id = () => crypto.randomUUID().replaceAll("-", "");
    const usage = { input_tokens: 10, output_tokens: 1 };
    response.writeHead(200, { "Content-Type": "text/event-stream" });
    send("message_start", { message: { id: `msg_${id()}`, role: "assistant", model: body.model, content: [], usage } });
    const blocks = calls.map((input) => [
      { type: "tool_use", id: `toolu_${id()}`, name: "Bash", input: {} },
      { type: "input_json_delta", partial_json: JSON.stringify(input) },
    ]);
    if (!calls.length)
      blocks.push([
        { type: "text", text: "" },
        { type: "text_delta", text: "Done." },
      ]);
    for (const [index, [content_block, delta]] of blocks.entries()) {
      send("content_block_start", { index, content_block });
      send("content_block_delta", { index, delta });
      send("content_block_stop", { index });
    }
    send("message_delta", {
      delta: { stop_reason: calls.length ? "tool_use" : "end_turn" },
      usage: { output_tokens: 7 },
    });
    send("message_stop");
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const cwd = await mkdtemp(join(process.cwd(), "claude-"));
  const env = {
    PATH: process.env.PATH,
    HOME: cwd,
    ANTHROPIC_BASE_URL: `http://127.0.0.1:${server.address().port}`,
    ANTHROPIC_API_KEY: "not-a-key",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  };
  const ledger = () => readFile(join(cwd, "ledger.txt"), "utf8").catch(() => "");
  return { options: { cwd, env, tools: ["Bash"], allowedTools: ["Bash"], settingSources: [] }, ledger };
}

test("a tool in `allowedTools` is gated: approved, edited, rejected and failed", async (t) => {
  const turns = [[append("one")], [append("two")], [append("three")], [{ command: "exit 3" }]];
  const [watched, { options, ledger }] = [new Watched(), await scripted(t, ...turns)];
  const running = new Run(watched.id).execute((run) =>
    Array.fromAsync(gatedQuery(run, query, { prompt: "Go.", options })).then(() => {}),
  );
  await watched.answering(running, approve, edit(append("edited")), reject, approve);
  assert.equal(await ledger(), "one\nedited\n");
  const { calls, ...summary } = await watched.summary();
  assert.deepEqual(
    calls.map((call) => call[2]),
    ["ok", "ok", "rejected", "failed"],
  );
  assert.deepEqual(summary, {
    status: "completed",
    outcomes: ["succeeded", "succeeded", null, "failed"],
    findings: [],
  });
  assert.deepEqual(await watched.conversation(), { said: ["user: Go.", "assistant: Done."], tokens: [50, 35] });
});

test("the example suspends at a turn with two calls, and runs each once", async (t) => {
  const turns = [
    [append("one"), append("two")],
    [append("edited"), append("two")],
  ];
  const [watched, store, { options, ledger }] = [new Watched(), new Map(), await scripted(t, ...turns)];
  const start = () => work(options, watched.id, "Go.", store);
  await assert.rejects(start(), Suspended);
  await assert.rejects(start(), Suspended);
  assert.deepEqual([await ledger(), (await watched.api()).status], ["", "waiting"]);
  await watched.decide(edit(append("edited")), approve);
  assert.equal(await start(), "Done.");
  assert.equal(await ledger(), "edited\ntwo\n");
  const { outcomes, findings } = await watched.summary();
  assert.deepEqual([outcomes, findings], [["succeeded", "succeeded"], []]);
});
