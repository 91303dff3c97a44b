// Takes tasks to each of their ends with an official client, and prints what it saw as one line.
const { form, url, command } = JSON.parse(process.argv[2]);
const identity = { name: "tasks", version: "1.0.0" };
const yes = { action: "accept", content: { confirm: true } };

const asking = { name: "confirm_delete", arguments: { filename: "a" } };
const failing = { name: "failing_job", arguments: {} };
const endless = { name: "slow_compute", arguments: { seconds: 3600 } };

async function connect(client, Http, Stdio) {
  await client.connect(
    url
      ? new Http(new URL(url))
      : new Stdio({ command: command[0], args: command.slice(1), env: process.env }),
  );
  // The list is where a client learns which tools are tasks, and what their results must fit.
  await client.listTools();
}

async function core() {
  const sdk = (path) => import(`@modelcontextprotocol/sdk/${path}.js`);
  const types = await sdk("types");
  const capabilities = { elicitation: {} };
  const client = new (await sdk("client/index")).Client(identity, { capabilities });
  client.setRequestHandler(types.ElicitRequestSchema, () => yes);
  await connect(
    client,
    (await sdk("client/streamableHttp")).StreamableHTTPClientTransport,
    (await sdk("client/stdio")).StdioClientTransport,
  );
  const { tasks } = client.experimental;

  async function run(call, onCreated) {
    let id, result;
    for await (const event of tasks.callToolStream(call)) {
      id ??= event.task?.taskId;
      if (event.type === "taskCreated") await onCreated?.(id);
      result = event.result;
    }
    const { status } = await tasks.getTask(id);
    // The stream gives no result for a task that failed.
    if (status === "failed") result = await tasks.getTaskResult(id, types.CallToolResultSchema);
    return { status, text: result?.content[0].text };
  }

  const seen = [await run(asking), await run(failing)];
  seen.push(await run(endless, (id) => tasks.cancelTask(id)));
  const listed = url ? undefined : (await tasks.listTasks()).tasks.length;
  await client.close();
  return { seen, listed };
}

async function extension() {
  const sdk = await import("@modelcontextprotocol/client");
  const tasks = new (await import("@modelcontextprotocol/client/ext/tasks")).TasksClientExtension();
  const client = new sdk.Client(identity, {
    capabilities: { elicitation: {} },
    versionNegotiation: { mode: "auto" },
    extensions: [tasks],
  });
  await connect(
    client,
    sdk.StreamableHTTPClientTransport,
    (await import("@modelcontextprotocol/client/stdio")).StdioClientTransport,
  );

  async function agree({ taskId, inputRequests = {} }) {
    for (const key of Object.keys(inputRequests)) await tasks.update(taskId, { [key]: yes });
  }

  async function run(call, onCreated) {
    const { taskId } = (await tasks.callTool(call)).task;
    await onCreated?.(taskId);
    const { status, result } = await tasks.waitFor(taskId, { onUpdate: agree, pollIntervalMs: 50 });
    return { status, text: result?.content[0].text };
  }

  const seen = [await run(asking), await run(failing)];
  seen.push(await run(endless, (id) => tasks.cancel(id)));
  await client.close();
  return { seen };
}

console.log(JSON.stringify(await { core, extension }[form]()));
