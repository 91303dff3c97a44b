# Each alert is quiet at first, and then fires for the failing series and for no other.

rule_files:
  - alerts.yml

tests:
  - interval: 1m
    input_series:
      - series: up{job="callboard", instance="a"}
        values: 0x30
      - series: up{job="callboard", instance="b"}
        values: 1 0 1x28
      - series: up{job="node", instance="a"}
        values: 0x30
    alert_rule_test:
      - { eval_time: 1m, alertname: CallboardDown }
      - eval_time: 3m
        alertname: CallboardDown
        exp_alerts:
          - exp_labels: { severity: critical, job: callboard, instance: a }
            exp_annotations:
              summary: a cannot be scraped
              description: The process has ended, or its --admin address is out of reach.

  - interval: 1m
    input_series:
      - series: callboard_ready{job="callboard", instance="a"}
        values: 0x30
      - series: callboard_ready{job="callboard", instance="b"}
        values: 0 0 1x28
    alert_rule_test:
      - { eval_time: 4m, alertname: CallboardNotReady }
      - eval_time: 6m
        alertname: CallboardNotReady
        exp_alerts:
          - exp_labels: { severity: critical, job: callboard, instance: a }
            exp_annotations:
              summary: a is not ready
              description: Its lifespan, store or an upstream is not ready, or it is stuck shutting down.

  - interval: 1m
    input_series:
      - series: process_start_time_seconds{job="callboard", instance="a"}
        values: 0+60x30
      - series: callboard_build_info{job="callboard", instance="a"}
        values: 1x30
      - series: process_start_time_seconds{job="node", instance="a"}
        values: 0+60x30
    alert_rule_test:
      - { eval_time: 2m, alertname: CallboardRestarting }
      - eval_time: 4m
        alertname: CallboardRestarting
        exp_alerts:
          - exp_labels: { severity: warning, job: callboard, instance: a }
            exp_annotations:
              summary: a keeps restarting
              description: It has restarted three times or more in half an hour. The end of its log says why.

  - interval: 1m
    input_series:
      - series: callboard_store_up{job="callboard", instance="a"}
        values: 0x30
      - series: callboard_store_up{job="callboard", instance="b"}
        values: 1 0 1x28
    alert_rule_test:
      - { eval_time: 1m, alertname: CallboardStoreDown }
      - eval_time: 3m
        alertname: CallboardStoreDown
        exp_alerts:
          - exp_labels: { severity: critical, job: callboard, instance: a }
            exp_annotations:
              summary: The store of a is failing
              description: Tasks cannot be created or finished. The log has the cause.

  - interval: 1m
    input_series:
      - series: callboard_sessions_durable{job="callboard", instance="a"}
        values: 0x30
      - series: mcp_sessions{job="callboard", instance="a", transport="http"}
        values: 3x30
      - series: callboard_sessions_durable{job="callboard", instance="b"}
        values: 0x30
      - series: mcp_sessions{job="callboard", instance="b", transport="http"}
        values: 0x30
    alert_rule_test:
      - { eval_time: 14m, alertname: CallboardSessionsNotDurable }
      - eval_time: 16m
        alertname: CallboardSessionsNotDurable
        exp_alerts:
          - exp_labels: { severity: info, job: callboard, instance: a }
            exp_annotations:
              summary: a keeps its sessions only in memory
              description: A restart will end them, and other replicas cannot serve them. Check --store.

  - interval: 1m
    input_series:
      - series: callboard_actor_restarts_total{job="callboard", instance="a", kind="pool"}
        values: 0+1x30
      - series: callboard_actor_restarts_total{job="callboard", instance="a", kind="worker"}
        values: 0+1x30
    alert_rule_test:
      - { eval_time: 1m, alertname: CallboardActorsFailing }
      - eval_time: 5m
        alertname: CallboardActorsFailing
        exp_alerts:
          - exp_labels: { severity: warning, job: callboard, instance: a, kind: pool }
            exp_annotations:
              summary: pool actors keep failing on a
              description: A failing tool does not cause this, so it is likely a bug in the runtime.

  - interval: 1m
    input_series:
      - series: mcp_tool_calls_total{job="callboard", instance="a", tool="search", outcome="ok"}
        values: 0+90x30
      - series: mcp_tool_calls_total{job="callboard", instance="a", tool="search", outcome="crash"}
        values: 0+4x30
      - series: mcp_tool_calls_total{job="callboard", instance="a", tool="search", outcome="timeout"}
        values: 0+4x30
      - series: mcp_tool_calls_total{job="callboard", instance="a", tool="fetch", outcome="tool_error"}
        values: 0+50x30
      - series: mcp_tool_calls_total{job="callboard", instance="a", tool="fetch", outcome="crash"}
        values: 0x30
      - series: mcp_tool_calls_total{job="callboard", instance="a", tool="idle", outcome="crash"}
        values: 7x30
    alert_rule_test:
      - { eval_time: 9m, alertname: CallboardToolFailing }
      - eval_time: 12m
        alertname: CallboardToolFailing
        exp_alerts:
          - exp_labels: { severity: warning, job: callboard, tool: search }
            exp_annotations:
              summary: Over 5% of calls to search crash or time out
              description: The console lists recent failures, and their call ids lead to the causes in the log.

  - interval: 1m
    input_series:
      - series: callboard_stuck_threads{job="callboard", instance="a", tool="search"}
        values: 2x30
      - series: callboard_stuck_threads{job="callboard", instance="a", tool="fetch"}
        values: 1x3 0x26
    alert_rule_test:
      - { eval_time: 9m, alertname: CallboardToolStuck }
      - eval_time: 11m
        alertname: CallboardToolStuck
        exp_alerts:
          - exp_labels: { severity: warning, job: callboard, instance: a, tool: search }
            exp_annotations:
              summary: search has stuck threads on a
              description: Each keeps one of the tool's permits. Have it check for cancellation, or isolate it.

  - interval: 1m
    input_series:
      - series: callboard_event_loop_blocks_total{job="callboard", instance="a", tool="search"}
        values: 0+10x30
      - series: callboard_event_loop_blocks_total{job="callboard", instance="a", tool="fetch"}
        values: 0 1x29
    alert_rule_test:
      - { eval_time: 9m, alertname: CallboardToolBlocksEventLoop }
      - eval_time: 12m
        alertname: CallboardToolBlocksEventLoop
        exp_alerts:
          - exp_labels: { severity: warning, job: callboard, instance: a, tool: search }
            exp_annotations:
              summary: search blocks the event loop on a
              description: It holds up other calls. Make it a plain fn, so that it runs on the thread pool.

  - interval: 1m
    input_series:
      - series: mcp_tool_output_tokens_bucket{job="callboard", instance="a", tool="search", le="25000"}
        values: 0+8x30
      - series: mcp_tool_output_tokens_count{job="callboard", instance="a", tool="search"}
        values: 0+10x30
      - series: mcp_tool_output_tokens_bucket{job="callboard", instance="a", tool="fetch", le="25000"}
        values: 0+99x30
      - series: mcp_tool_output_tokens_count{job="callboard", instance="a", tool="fetch"}
        values: 0+100x30
    alert_rule_test:
      - { eval_time: 14m, alertname: CallboardToolFloodsContext }
      - eval_time: 17m
        alertname: CallboardToolFloodsContext
        exp_alerts:
          - exp_labels: { severity: warning, job: callboard, tool: search }
            exp_annotations:
              summary: Over 5% of results from search pass 25,000 tokens
              description: Common hosts cut or refuse these. Page the results, or give the tool a token budget.

  - interval: 1m
    input_series:
      - series: callboard_tasks_finished_total{job="callboard", instance="a", tool="index", status="failed"}
        values: 0+1x30
      - series: callboard_tasks_finished_total{job="callboard", instance="a", tool="index", status="completed"}
        values: 0+2x30
      - series: callboard_tasks_finished_total{job="callboard", instance="a", tool="export", status="failed"}
        values: 0+1x30
      - series: callboard_tasks_finished_total{job="callboard", instance="a", tool="export", status="completed"}
        values: 0+9x30
    alert_rule_test:
      - { eval_time: 14m, alertname: CallboardTasksFailing }
      - eval_time: 17m
        alertname: CallboardTasksFailing
        exp_alerts:
          - exp_labels: { severity: warning, job: callboard, tool: index }
            exp_annotations:
              summary: Over 20% of index tasks fail
              description: The log has the cause of each.

  - interval: 1m
    input_series:
      - series: callboard_refusals_total{job="callboard", instance="a", reason="server_full"}
        values: 0+10x30
      - series: callboard_refusals_total{job="callboard", instance="a", reason="tool_full"}
        values: 0 50x29
      - series: callboard_refusals_total{job="callboard", instance="a", reason="rate_limit"}
        values: 0+10x30
    alert_rule_test:
      - { eval_time: 4m, alertname: CallboardRefusing }
      - eval_time: 7m
        alertname: CallboardRefusing
        exp_alerts:
          - exp_labels: { severity: critical, job: callboard, instance: a, reason: server_full }
            exp_annotations:
              summary: a is refusing requests (server_full)
              description: A limit has been reached, or the store is out of use. Add replicas or raise the limit.

  - interval: 1m
    input_series:
      - series: callboard_tool_calls{job="callboard", instance="a", tool="search", state="queued"}
        values: 600x30
      - series: callboard_tool_calls_limit{job="callboard", instance="a", tool="search", state="queued"}
        values: 1024x30
      - series: callboard_tool_calls{job="callboard", instance="a", tool="fetch", state="running"}
        values: 64x30
      - series: callboard_tool_calls_limit{job="callboard", instance="a", tool="fetch", state="running"}
        values: 64x30
      - series: callboard_tool_calls{job="callboard", instance="a", tool="fetch", state="queued"}
        values: 0x30
      - series: callboard_tool_calls_limit{job="callboard", instance="a", tool="fetch", state="queued"}
        values: 0x30
    alert_rule_test:
      - { eval_time: 4m, alertname: CallboardToolQueueFilling }
      - eval_time: 6m
        alertname: CallboardToolQueueFilling
        exp_alerts:
          - exp_labels: { severity: warning, job: callboard, instance: a, tool: search, state: queued }
            exp_annotations:
              summary: The queue of search is over half full on a
              description: Calls will be refused when it is full. Speed the tool up, or raise its max_concurrency.

  - interval: 1m
    input_series:
      - series: callboard_tasks{job="callboard", instance="a", tool="index", state="queued"}
        values: 3000x30
      - series: callboard_tasks{job="callboard", instance="a", tool="export", state="queued"}
        values: 0x9 3000x20
      - series: callboard_tasks_limit{job="callboard", instance="a", state="queued"}
        values: 10000x30
      - series: callboard_tasks{job="callboard", instance="b", tool="index", state="queued"}
        values: 3000x30
      - series: callboard_tasks_limit{job="callboard", instance="b", state="queued"}
        values: 10000x30
    alert_rule_test:
      - { eval_time: 20m, alertname: CallboardTaskQueueFilling }
      - eval_time: 26m
        alertname: CallboardTaskQueueFilling
        exp_alerts:
          - exp_labels: { severity: warning, job: callboard }
            exp_annotations:
              summary: The task queue of callboard is over half full
              description: Tasks arrive faster than they finish. Add replicas, or raise --max-tasks.

  - interval: 1m
    input_series:
      - series: callboard_event_loop_delay_seconds_bucket{job="callboard", instance="a", le="0.1"}
        values: 0+500x30
      - series: callboard_event_loop_delay_seconds_bucket{job="callboard", instance="a", le="0.5"}
        values: 0+600x30
      - series: callboard_event_loop_delay_seconds_bucket{job="callboard", instance="a", le="+Inf"}
        values: 0+600x30
      - series: callboard_event_loop_delay_seconds_bucket{job="callboard", instance="b", le="0.1"}
        values: 0+599x30
      - series: callboard_event_loop_delay_seconds_bucket{job="callboard", instance="b", le="0.5"}
        values: 0+600x30
      - series: callboard_event_loop_delay_seconds_bucket{job="callboard", instance="b", le="+Inf"}
        values: 0+600x30
    alert_rule_test:
      - { eval_time: 9m, alertname: CallboardEventLoopSlow }
      - eval_time: 12m
        alertname: CallboardEventLoopSlow
        exp_alerts:
          - exp_labels: { severity: warning, job: callboard, instance: a }
            exp_annotations:
              summary: Work waits over 100 ms for the event loop on a
              description: The server is short of CPU, or an async tool is blocking.

  - interval: 1m
    input_series:
      - series: callboard_buffered_bytes{job="callboard", instance="a"}
        values: 90x30
      - series: callboard_buffered_limit_bytes{job="callboard", instance="a"}
        values: 100x30
      - series: callboard_buffered_bytes{job="callboard", instance="b"}
        values: 70x30
      - series: callboard_buffered_limit_bytes{job="callboard", instance="b"}
        values: 100x30
    alert_rule_test:
      - { eval_time: 4m, alertname: CallboardBuffersFilling }
      - eval_time: 6m
        alertname: CallboardBuffersFilling
        exp_alerts:
          - exp_labels: { severity: warning, job: callboard, instance: a }
            exp_annotations:
              summary: Message buffers are over 80% full on a
              description: Clients are not reading their results. New work is refused at --max-buffered.

  - interval: 1m
    input_series:
      - series: process_open_fds{job="callboard", instance="a"}
        values: 900x30
      - series: process_max_fds{job="callboard", instance="a"}
        values: 1024x30
      - series: callboard_build_info{job="callboard", instance="a"}
        values: 1x30
      - series: process_open_fds{job="callboard", instance="b"}
        values: 100x30
      - series: process_max_fds{job="callboard", instance="b"}
        values: 1024x30
      - series: callboard_build_info{job="callboard", instance="b"}
        values: 1x30
    alert_rule_test:
      - { eval_time: 4m, alertname: CallboardDescriptorsRunningOut }
      - eval_time: 6m
        alertname: CallboardDescriptorsRunningOut
        exp_alerts:
          - exp_labels: { severity: warning, job: callboard, instance: a }
            exp_annotations:
              summary: a has used over 80% of its file descriptors
              description: New connections will soon have to wait. Raise the hard limit on open files.

  - interval: 1m
    input_series:
      - series: callboard_event_loop_stalled_seconds{job="callboard", instance="a"}
        values: 0 3 63
    alert_rule_test:
      - { eval_time: 1m, alertname: CallboardEventLoopStalled }
      - eval_time: 2m
        alertname: CallboardEventLoopStalled
        exp_alerts:
          - exp_labels: { severity: critical, job: callboard, instance: a }
            exp_annotations:
              summary: No call can run on a
              description: Its event loop has stalled. The admin address's /healthz names the tool that blocks it.
