//! The official Rust SDK's client, in both eras and over both transports.

use callboard::prelude::*;
use callboard::tokio::process::{ChildStdin, ChildStdout};
use callboard::tokio::runtime::Runtime;
use callboard::tokio::time::timeout;
use callboard::{Revision, serde_json};
use rmcp::model::*;
use rmcp::service::{
    ClientLifecycleMode, ClientServiceExt, NotificationContext, PeerRequestOptions, RequestContext,
    RunningService,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::{ClientHandler, RoleClient, ServiceError};

use crate::support::memory::Journal;
use crate::support::metrics::Scrape;
use crate::support::process::{ANY_PORT, Process, everything, workbench};
use crate::support::{ERAS, FOREVER_MS, GIVE_UP_AFTER, assert_has};

/// Notes progress and questions, and accepts every form.
struct Host(Journal);

impl ClientHandler for Host {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        let forms = ElicitationCapability::new().with_form(FormElicitationCapability::new());
        config.capabilities.elicitation = Some(forms);
        config.protocol_version = ProtocolVersion::V_2025_11_25;
        config
    }

    async fn on_progress(&self, it: ProgressNotificationParam, _: NotificationContext<RoleClient>) {
        self.0.note(format!("{} of {}", it.progress, it.total.unwrap_or_default()));
    }

    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        self.0.note(json!(request)["message"].as_str().unwrap_or_default());
        let content = json!({ "ok": true, "name": "Ada", "color": "green" });
        Ok(ElicitResult::new(ElicitationAction::Accept).with_content(content))
    }
}

struct Connected {
    client: RunningService<RoleClient, Host>,
    journal: Journal,
    server: Process,
    event_loop: Runtime,
}

impl Connected {
    fn to(program: fn(&[&str]) -> std::process::Command, era: Revision, is_http: bool) -> Self {
        println!("as a {era} client, over HTTP: {is_http}");
        let flags = ["--admin", ANY_PORT, "--http", ANY_PORT];
        let mut server = Process::spawn(program(&flags[..if is_http { 4 } else { 2 }]));
        let (event_loop, journal) = (Runtime::new().unwrap(), Journal::default());
        let preferred_versions = vec![ProtocolVersion::V_2026_07_28];
        let lifecycle = match era.is_modern() {
            true => ClientLifecycleMode::Discover { preferred_versions },
            false => ClientLifecycleMode::Initialize,
        };
        let host = Host(journal.clone());
        let client = within_limit(&event_loop, async {
            if is_http {
                let url = format!("http://{}/mcp", server.http_address());
                let transport = StreamableHttpClientTransport::from_uri(url);
                return host.serve_with_lifecycle(transport, lifecycle).await.unwrap();
            }
            let (input, output) = server.take_pipes();
            let pipes =
                (ChildStdout::from_std(output).unwrap(), ChildStdin::from_std(input).unwrap());
            host.serve_with_lifecycle(pipes, lifecycle).await.unwrap()
        });
        assert_eq!(json!(client.peer_info().unwrap().protocol_version), json!(era));
        Self { client, journal, server, event_loop }
    }

    /// Waits for one of the client's methods, and gives its result as JSON.
    #[track_caller]
    fn get(
        &self,
        request: impl Future<Output = Result<impl callboard::serde::Serialize, ServiceError>>,
    ) -> Value {
        json!(within_limit(&self.event_loop, request).unwrap())
    }

    #[track_caller]
    fn call(&self, tool: &str, arguments: Value) -> Value {
        self.get(self.client.call_tool(tool_call(tool, arguments)))
    }
}

fn within_limit<T>(event_loop: &Runtime, work: impl Future<Output = T>) -> T {
    event_loop.block_on(async { timeout(GIVE_UP_AFTER, work).await }).expect("the client finishes")
}

fn tool_call(tool: &str, arguments: Value) -> CallToolRequestParams {
    serde_json::from_value(json!({ "name": tool, "arguments": arguments })).unwrap()
}

fn connections(program: fn(&[&str]) -> std::process::Command) -> impl Iterator<Item = Connected> {
    let ways = ERAS.into_iter().flat_map(|era| [(era, false), (era, true)]);
    ways.map(move |(era, is_http)| Connected::to(program, era, is_http))
}

#[test]
fn it_lists_and_calls_tools_and_the_calls_show_in_the_metrics() {
    for it in connections(workbench) {
        assert_eq!(it.get(it.client.list_all_tools())[0]["name"], "convert");
        let converted =
            it.call("convert", json!({ "value": 2, "from_unit": "km", "to_unit": "m" }));
        assert_has(&converted, json!({ "structuredContent": { "result": 2000.0 } }));
        assert_eq!(it.call("convert", json!({}))["isError"], true);
        assert_eq!(it.server.metrics().calls("convert", "ok"), 1);

        let unknown = within_limit(&it.event_loop, it.client.call_tool(tool_call("no", json!({}))));
        let Err(ServiceError::McpError(error)) = unknown else { panic!("{unknown:?}") };
        assert_eq!(error.code, ErrorCode::INVALID_PARAMS);
    }
}

#[test]
fn it_reads_each_kind_of_content_and_mirrors_arguments_in_headers() {
    for it in connections(everything) {
        // The list is where the client learns which arguments to mirror.
        it.get(it.client.list_all_tools());
        let routed = json!({ "region": "Zürich", "priority": 2 });
        assert_eq!(it.call("test_custom_headers", routed.clone())["structuredContent"], routed);

        let kinds = json!([{ "type": "text" }, { "type": "image" }, { "type": "resource" }]);
        assert_has(&it.call("test_multiple_content_types", json!({}))["content"], kinds);
        assert_eq!(it.call("test_audio_content", json!({}))["content"][0]["type"], "audio");
        assert_eq!(it.call("test_resource_link", json!({}))["content"][0]["type"], "resource_link");
        let read = it.client.read_resource(ReadResourceRequestParams::new("test://static-binary"));
        assert!(it.get(read)["contents"][0]["blob"].is_string());
        let prompt = it.client.get_prompt(GetPromptRequestParams::new("test_simple_prompt"));
        assert_eq!(it.get(prompt)["messages"][0]["role"], "user");
    }
}

#[test]
fn it_hears_progress() {
    for it in connections(workbench) {
        assert_eq!(
            it.call("count", json!({ "to": 3, "step_ms": 0 }))["content"][0]["text"],
            "done"
        );
        for report in ["1 of 3", "2 of 3", "3 of 3"] {
            it.journal.wait_for(report);
        }
    }
}

#[test]
fn it_cancels_a_call_and_goes_on() {
    for it in connections(workbench) {
        let sleep = CallToolRequest::new(tool_call("sleep", json!({ "ms": FOREVER_MS })));
        let options = PeerRequestOptions::no_options();
        let sending = it.client.send_cancellable_request(sleep.into(), options);
        let handle = within_limit(&it.event_loop, sending).unwrap();
        it.server.wait_for_in_flight("sleep", 1);
        it.get(handle.cancel(None));
        it.server.wait_for_calls("sleep", "cancelled", 1);
        assert_eq!(it.call("echo", json!({ "text": "on" }))["content"][0]["text"], "on");
    }
}

#[test]
fn it_answers_a_question_in_a_body_that_runs_once() {
    for it in connections(workbench) {
        assert_eq!(it.call("confirm", json!({}))["content"][0]["text"], "1");
        assert_eq!(it.journal.events(), ["Go ahead?"]);
    }
}

#[test]
fn it_answers_resolved_questions_over_several_rounds() {
    for it in connections(everything) {
        let result = it.call("test_input_required_result_multi_round", json!({}));
        assert_eq!(result["content"][0]["text"], "Ada likes green");
        assert_eq!(it.journal.events().len(), 2);
    }
}
