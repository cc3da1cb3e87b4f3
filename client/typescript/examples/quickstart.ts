import { Run } from "foldline-client";
const run = new Run("refund-4417");
const pay = ({ order, amount }: { order: string; amount: number }) => `Refunded ${amount} on ${order}.`;
const refund = run.gate("refund", pay);
console.log(await run.execute(() => refund({ order: "A-4417", amount: 120 })));
