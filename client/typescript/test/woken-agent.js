/** One invocation of the serverless example: to begin an order, or with a callback's headers and body. */

import { handleOrder, POST } from "../build/examples/serverless.js";

const [first, body] = process.argv.slice(2);
if (body === undefined) {
  console.log(await handleOrder(first));
} else {
  const response = await POST(
    new Request(process.env.CALLBACK_URL, { method: "POST", headers: JSON.parse(first), body }),
  );
  console.log(response.status, await response.text());
}
