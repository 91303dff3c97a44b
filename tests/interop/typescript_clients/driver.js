// Lets the tests work an official client: one command a line on stdin, one event a line on stdout.
import { createInterface } from "node:readline";

const { client: kind, url, command, timeout } = JSON.parse(process.argv[2]);
const identity = { name: "driver", version: "1.0.0" };
const capabilities = { elicitation: {} };

const emit = (event) => console.log(JSON.stringify(event));

function agree(request) {
  emit({ question: request.params.requestedSchema.properties });
  return { action: "accept", content: { ok: true } };
}

async function version1() {
  const sdk = (path) => import(`@modelcontextprotocol/sdk/${path}.js`);
  const client = new (await sdk("client/index")).Client(identity, { capabilities });
  client.setRequestHandler((await sdk("types")).ElicitRequestSchema, agree);
  return {
    client,
    Http: (await sdk("client/streamableHttp")).StreamableHTTPClientTransport,
    Stdio: (await sdk("client/stdio")).StdioClientTransport,
    callTool: (params, options) => client.callTool(params, undefined, options),
  };
}

async function version2(mode) {
  const sdk = await import("@modelcontextprotocol/client");
  const client = new sdk.Client(identity, { capabilities, versionNegotiation: { mode } });
  client.setRequestHandler("elicitation/create", agree);
  return {
    client,
    Http: sdk.StreamableHTTPClientTransport,
    Stdio: (await import("@modelcontextprotocol/client/stdio")).StdioClientTransport,
    callTool: (params, options) => client.callTool(params, options),
  };
}

const kinds = {
  "1.x": version1,
  "2.x-legacy": () => version2("legacy"),
  "2.x-modern": () => version2("auto"),
};
const { client, Http, Stdio, callTool } = await kinds[kind]();
await client.connect(
  url
    ? new Http(new URL(url))
    : new Stdio({ command: command[0], args: command.slice(1), env: process.env }),
);
// Once it has listed them, a client checks each tool's results against its output schema.
const { tools } = await client.listTools();
emit({ era: client.getProtocolEra?.() ?? "legacy", tools: tools.map((tool) => tool.name) });

let latest;
for await (const line of createInterface({ input: process.stdin })) {
  const { call, progress, cancel } = JSON.parse(line);
  if (cancel) {
    latest.abort(cancel);
    continue;
  }
  latest = new AbortController();
  const onprogress = progress ? (report) => emit({ progress: report }) : undefined;
  callTool(call, { signal: latest.signal, timeout, onprogress }).then(
    (result) => emit({ result }),
    (error) => emit({ error: String(error) }),
  );
}
await client.close();
