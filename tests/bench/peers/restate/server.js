// Restate with a Node service, both on loopback. `POST /flow/run` takes a number of steps.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http2";
import { createRequire } from "node:module";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";

import { createEndpointHandler, service } from "@restatedev/restate-sdk";

const { http } = parseArgs({ options: { http: { type: "string" } } }).values;

const flow = service({
  name: "flow",
  handlers: {
    run: async (context, steps) => {
      let sum = 0;
      for (let number = 0; number < steps; number++) sum += await context.run("step", () => number);
      return sum;
    },
  },
});

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `127.0.0.1:${server.address().port}`;
}

const spares = [createServer(), createServer()];
const [admin, fabric] = await Promise.all(spares.map(listen));
const own = await listen(createServer(createEndpointHandler({ services: [flow] })));
spares.forEach((spare) => spare.close());

const program = createRequire(import.meta.url).resolve(
  `@restatedev/restate-server-linux-${process.arch}/bin/restate-server`,
);
// The benchmark ends this process with SIGKILL.
spawn("/usr/bin/setpriv", ["--pdeathsig", "KILL", program], {
  stdio: ["ignore", "ignore", "inherit"],
  env: {
    RESTATE_DISABLE_TELEMETRY: "true",
    RESTATE_LOG_FILTER: "error",
    RESTATE_BASE_DIR: process.env.XDG_STATE_HOME,
    RESTATE_LISTEN_MODE: "tcp",
    RESTATE_BIND_ADDRESS: fabric,
    RESTATE_ADVERTISED_ADDRESS: `http://${fabric}`,
    RESTATE_ADMIN__BIND_ADDRESS: admin,
    RESTATE_INGRESS__BIND_ADDRESS: http,
  },
}).on("exit", () => process.exit(1));

const registration = {
  method: "POST",
  headers: { "content-type": "application/json" },
  body: JSON.stringify({ uri: `http://${own}` }),
};
while (!(await fetch(`http://${admin}/deployments`, registration).catch(() => null))?.ok) {
  await sleep(100);
}
