import { Agent, Runner, RunState, tool, type Model } from "@openai/agents";
import { Run } from "foldline-client";
import { runAgent } from "foldline-client/openai-agents";
import { z } from "zod";

const refund = tool({
  name: "refund",
  description: "Refund an order.",
  parameters: z.object({ order: z.string(), amount: z.number() }),
  needsApproval: true,
  execute: ({ order, amount }) => `Refunded ${amount} on ${order}.`,
});

/** `store` stands for your database. Call this again, with the same id, after it has thrown `Suspended`. */
export function support(model: Model | string, id: string, question: string, store: Map<string, string>) {
  const agent = new Agent({ name: "support", model, tools: [refund] });
  return new Run(id, { wait: false }).execute(async (run) => {
    const saved = store.get(id);
    const input = saved ? await RunState.fromString(agent, saved) : question;
    const result = await runAgent(run, new Runner(), agent, input, { save: (state) => store.set(id, state) });
    return result.finalOutput;
  });
}
