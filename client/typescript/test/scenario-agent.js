/** The agent of the shared scenarios. tests/client/scenario_agent.py is the same program. */

import { appendFileSync } from "node:fs";

import { FoldlineError, Run } from "foldline-client";

const { wait, expires_in: expiresIn } = JSON.parse(process.argv[3]);
const run = new Run(process.argv[2], { wait });

function pay({ order, amount }) {
  appendFileSync("ledger.txt", `${order} ${amount}\n`);
  return `refunded ${amount}`;
}

try {
  const result = await run.execute(async () => {
    run.message("user", "Order A-4417 arrived broken.");
    run.setState({ total: 120 });
    const result = await run.gate("refund", pay, { dependsOn: ["/total"], expiresIn })({
      order: "A-4417",
      amount: 120,
    });
    run.setState({ ...run.state, refunded: true });
    return result;
  });
  console.log(result);
} catch (error) {
  if (!(error instanceof FoldlineError)) throw error;
  console.log(error.name, error.status ?? "");
}
