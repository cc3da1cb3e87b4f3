import { query, type Options } from "@anthropic-ai/claude-agent-sdk";
import { Run } from "foldline-client";
import { gatedQuery } from "foldline-client/claude-agent";

/** `store` stands for your database. Call this again, with the same id, after it has thrown `Suspended`. */
export function work(options: Options, id: string, prompt: string, store: Map<string, string>) {
  return new Run(id, { wait: false }).execute(async (run) => {
    const saving = { saved: store.get(id), save: (saved: string) => store.set(id, saved) };
    let answer = "";
    for await (const message of gatedQuery(run, query, { prompt, options }, saving)) {
      if (message.type === "result" && message.subtype === "success") answer = message.result;
    }
    return answer;
  });
}
