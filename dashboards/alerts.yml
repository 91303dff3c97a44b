# The thresholds are starting points. After a change: promtool test rules alerts.test.yml

groups:
  - name: callboard-server
    rules:
      - alert: CallboardDown
        expr: up{job=~"callboard.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: The process has ended, or its --admin address is out of reach.

      - alert: CallboardNotReady
        expr: callboard_ready == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is not ready"
          description: Its lifespan, store or an upstream is not ready, or it is stuck shutting down.

      - alert: CallboardRestarting
        expr: |
          changes(process_start_time_seconds[30m]) >= 3
          and on (job, instance) callboard_build_info
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps restarting"
          description: It has restarted three times or more in half an hour. The end of its log says why.

      - alert: CallboardStoreDown
        expr: callboard_store_up == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The store of {{ $labels.instance }} is failing"
          description: Tasks cannot be created or finished. The log has the cause.

      - alert: CallboardSessionsNotDurable
        expr: |
          callboard_sessions_durable == 0
          and on (job, instance) mcp_sessions{transport="http"} > 0
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.instance }} keeps its sessions only in memory"
          description: A restart will end them, and other replicas cannot serve them. Check --store.

      - alert: CallboardActorsFailing
        expr: increase(callboard_actor_restarts_total{kind=~"session|pool|background"}[10m]) > 2
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.kind }} actors keep failing on {{ $labels.instance }}"
          description: A failing tool does not cause this, so it is likely a bug in the runtime.

  - name: callboard-tools
    rules:
      - alert: CallboardToolFailing
        expr: |
          sum by (job, tool) (rate(mcp_tool_calls_total{outcome=~"crash|timeout"}[5m]))
          / sum by (job, tool) (rate(mcp_tool_calls_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of calls to {{ $labels.tool }} crash or time out"
          description: The console lists recent failures, and their call ids lead to the causes in the log.

      - alert: CallboardToolStuck
        expr: callboard_stuck_threads > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tool }} has stuck threads on {{ $labels.instance }}"
          description: Each keeps one of the tool's permits. Have it check for cancellation, or isolate it.

      - alert: CallboardToolBlocksEventLoop
        expr: increase(callboard_event_loop_blocks_total[5m]) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.tool }} blocks the event loop on {{ $labels.instance }}"
          description: It holds up other calls. Make it a plain fn, so that it runs on the thread pool.

      - alert: CallboardToolFloodsContext
        expr: |
          # Prometheus 3 spells the bound 25000.0.
          1 - sum by (job, tool) (rate(mcp_tool_output_tokens_bucket{le=~"25000(.0)?"}[30m]))
          / sum by (job, tool) (rate(mcp_tool_output_tokens_count[30m])) > 0.05
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over 5% of results from {{ $labels.tool }} pass 25,000 tokens"
          description: Common hosts cut or refuse these. Page the results, or give the tool a token budget.

      - alert: CallboardTasksFailing
        expr: |
          sum by (job, tool) (rate(callboard_tasks_finished_total{status="failed"}[30m]))
          / sum by (job, tool) (rate(callboard_tasks_finished_total[30m])) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over 20% of {{ $labels.tool }} tasks fail"
          description: The log has the cause of each.

  - name: callboard-saturation
    rules:
      - alert: CallboardRefusing
        expr: rate(callboard_refusals_total{reason!~"rate_limit|shutting_down"}[2m]) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is refusing requests ({{ $labels.reason }})"
          description: A limit has been reached, or the store is out of use. Add replicas or raise the limit.

      - alert: CallboardToolQueueFilling
        expr: callboard_tool_calls{state="queued"} / callboard_tool_calls_limit > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The queue of {{ $labels.tool }} is over half full on {{ $labels.instance }}"
          description: Calls will be refused when it is full. Speed the tool up, or raise its max_concurrency.

      - alert: CallboardTaskQueueFilling
        expr: |
          # Every replica reports the whole deployment's queue.
          max by (job) (
            sum by (job, instance) (callboard_tasks{state="queued"})
            / on (job, instance) callboard_tasks_limit{state="queued"}
          ) > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The task queue of {{ $labels.job }} is over half full"
          description: Tasks arrive faster than they finish. Add replicas, or raise --max-tasks.

      - alert: CallboardEventLoopStalled
        expr: callboard_event_loop_stalled_seconds > 10
        labels: { severity: critical }
        annotations:
          summary: "No call can run on {{ $labels.instance }}"
          description: Its event loop has stalled. The admin address's /healthz names the tool that blocks it.

      - alert: CallboardEventLoopSlow
        expr: histogram_quantile(0.99, rate(callboard_event_loop_delay_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Work waits over 100 ms for the event loop on {{ $labels.instance }}"
          description: The server is short of CPU, or an async tool is blocking.

      - alert: CallboardBuffersFilling
        expr: callboard_buffered_bytes / callboard_buffered_limit_bytes > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Message buffers are over 80% full on {{ $labels.instance }}"
          description: Clients are not reading their results. New work is refused at --max-buffered.

      - alert: CallboardDescriptorsRunningOut
        expr: |
          process_open_fds / process_max_fds > 0.8
          and on (job, instance) callboard_build_info
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has used over 80% of its file descriptors"
          description: New connections will soon have to wait. Raise the hard limit on open files.
