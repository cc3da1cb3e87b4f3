/** tests/client/parallel_agent.py is the same program. */

import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { InDoubt, NoAnswer, Run, Suspended } from "foldline-client";

const run = new Run(process.argv[2], { wait: false, callbackUrl: process.env.CALLBACK_URL });

async function pay({ order }) {
  appendFileSync("ledger.txt", `${order}\n`);
  while (!existsSync(order)) await sleep(50);
}

const refund = run.gate("refund", pay, { key: ({ order }) => order, expiresIn: Number(process.argv[3]) });

try {
  await run.execute(() => Promise.all(["A", "B"].map((order) => refund({ order }))));
  console.log("completed");
} catch (error) {
  if (![Suspended, InDoubt, NoAnswer].some((kind) => error instanceof kind)) throw error;
  console.log(error instanceof NoAnswer ? "expired" : "left");
}
