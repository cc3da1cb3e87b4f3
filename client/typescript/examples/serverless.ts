import { appendFile } from "node:fs/promises";

import { BadCallback, NotApproved, Run, Suspended, verifyCallback } from "foldline-client";

async function pay({ order, amount }: { order: string; amount: number }) {
  await appendFile("ledger.txt", `refund ${order} ${amount}\n`); // Stands for the outside world.
  return "refunded";
}

/** Call it to begin, and the callback calls it again. It returns as soon as it has to wait. */
export async function handleOrder(order: string): Promise<string> {
  const run = new Run(order, { wait: false, callbackUrl: process.env.CALLBACK_URL });
  try {
    return await run.execute(async () => {
      run.message("user", `Order ${order} arrived broken.`);
      return run.gate("refund", pay)({ order, amount: 120 });
    });
  } catch (error) {
    if (error instanceof Suspended) return "waiting";
    if (error instanceof NotApproved) return error.status;
    throw error;
  }
}

/** The route at CALLBACK_URL. */
export async function POST(request: Request): Promise<Response> {
  try {
    const { run } = await verifyCallback(await request.text(), request.headers, process.env.CALLBACK_SECRET);
    return new Response(await handleOrder(run));
  } catch (error) {
    if (error instanceof BadCallback) return new Response(error.message, { status: 401 });
    throw error;
  }
}
