import { generateText, isStepCount, tool, type LanguageModel, type ModelMessage } from "ai";
import { Run } from "foldline-client";
import { gated } from "foldline-client/ai";
import { z } from "zod";

const refund = tool({
  inputSchema: z.object({ order: z.string(), amount: z.number() }),
  execute: ({ order, amount }) => `Refunded ${amount} on ${order}.`,
});

/** `store` stands for your database. Call this again, with the same id, after it has thrown `Suspended`. */
export function support(model: LanguageModel, id: string, question: string, store: Map<string, ModelMessage[]>) {
  return new Run(id, { wait: false }).execute(async (run) => {
    const generate = gated(run, generateText, { tools: ["refund"], save: (messages) => store.set(id, messages) });
    const messages = store.get(id) ?? [{ role: "user", content: question }];
    return (await generate({ model, messages, tools: { refund }, stopWhen: isStepCount(5) })).text;
  });
}
