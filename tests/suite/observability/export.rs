//! The `OTEL_*` variables, and collectors that misbehave.

use std::net::TcpListener;

use callboard::Revision;
use callboard::prelude::*;

use super::collector::{Collector, export_to};
use super::{TRACE, in_trace, trace_id};
use crate::support::messages::*;
use crate::support::process::{ANY_PORT, workbench};
use crate::support::stdio::StdioServer;
use crate::support::{assert_has, wait_for};

fn exporting(collector: &Collector, variables: &[(&str, &str)]) -> StdioServer {
    let mut command = collector.watch(workbench(&[]));
    command.envs(variables.iter().copied());
    StdioServer::connect(command, Revision::MODERN)
}

#[test]
fn the_default_protocol_is_protobuf_and_headers_are_sent() {
    let collector = Collector::start();
    let variables =
        [("OTEL_EXPORTER_OTLP_PROTOCOL", ""), ("OTEL_EXPORTER_OTLP_HEADERS", "key=Abc")];
    let mut server = exporting(&collector, &variables);
    server.ask(in_trace(TRACE, echo(1, "text")));
    let (headers, body) = wait_for("an export", || collector.exports().pop());
    assert_eq!([&headers["content-type"], &headers["key"]], ["application/x-protobuf", "Abc"]);
    for part in [&u128::from_str_radix(TRACE, 16).unwrap().to_be_bytes()[..], b"tools/call echo"] {
        assert!(body.windows(part.len()).any(|window| window == part));
    }
}

#[test]
fn the_service_is_named_by_either_variable() {
    for (variable, resource) in [
        (("OTEL_SERVICE_NAME", "Shop"), json!({ "service.name": "Shop" })),
        (("OTEL_RESOURCE_ATTRIBUTES", "service.name=Shop"), json!({ "service.name": "Shop" })),
        (
            ("OTEL_RESOURCE_ATTRIBUTES", "zone=a"),
            json!({ "service.name": "workbench", "zone": "a" }),
        ),
    ] {
        let collector = Collector::start();
        let mut server = exporting(&collector, &[variable]);
        server.ask(echo(1, "text"));
        assert_has(&collector.named::<1>("tools/call echo")[0]["resource"], resource);
    }
}

#[test]
fn the_sampler_decides_for_new_traces_and_the_caller_for_its_own() {
    let collector = Collector::start();
    let sampler =
        [("OTEL_TRACES_SAMPLER", "parentbased_traceidratio"), ("OTEL_TRACES_SAMPLER_ARG", "0")];
    let mut server = exporting(&collector, &sampler);
    let observe = |tool| call(1, tool, json!({ "text": "text" }));
    for tool in ["observe", "observe_blocking", "observe_task"] {
        let mut unsampled = observe(tool);
        unsampled["params"]["_meta"]["traceparent"] =
            json!(format!("00-{}-{:016}-00", trace_id(0), 1));
        server.ask(unsampled);
        server.ask(observe(tool));
    }
    server.ask(in_trace(TRACE, observe("observe")));
    collector.span(TRACE, "tools/call observe");
    server.finish();
    assert_eq!(collector.spans().len(), 2, "{:#?}", collector.spans());
}

#[test]
fn a_quiet_log_does_not_thin_out_the_traces() {
    for filter in ["off", "info,callboard=warn"] {
        let collector = Collector::start();
        let mut server = exporting(&collector, &[("CALLBOARD_LOG", filter)]);
        server.ask(in_trace(TRACE, call(1, "observe", json!({ "text": "text" }))));
        let request = collector.span(TRACE, "tools/call observe");
        assert_eq!(collector.span(TRACE, "work")["parentSpanId"], request["spanId"]);
    }
}

#[test]
fn export_can_be_turned_off_and_an_unknown_protocol_is_only_a_warning() {
    let collector = Collector::start();
    for (variable, warns) in [
        (("OTEL_SDK_DISABLED", "true"), false),
        (("OTEL_TRACES_EXPORTER", "none"), false),
        (("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), true),
    ] {
        let mut server = exporting(&collector, &[variable]);
        assert_eq!(text_of(&server.ask(echo(1, "text"))), "text");
        server.finish();
        assert_eq!(server.process.log().contains("traces are not exported"), warns);
    }
    assert!(collector.exports().is_empty());
}

/// More spans than the exporter's queue holds.
fn flood_and_finish(mut server: StdioServer) {
    (0..200).for_each(|id| server.send(echo(id, "text")));
    (0..200).for_each(|_| assert_eq!(text_of(&server.receive()), "text"));
    server.finish();
}

/// A server, and the socket to which it has been given a span to export.
fn patient_server() -> (StdioServer, TcpListener) {
    let collector = TcpListener::bind(ANY_PORT).unwrap();
    collector.set_nonblocking(true).unwrap();
    let mut command = export_to(collector.local_addr().unwrap(), workbench(&[]));
    // Waiting for even one export would outlast the test.
    command.env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000").env("OTEL_BSP_MAX_QUEUE_SIZE", "16");
    let mut server = StdioServer::connect(command, Revision::MODERN);
    server.ask(echo(0, "text"));
    (server, collector)
}

#[test]
fn a_hanging_collector_holds_up_no_call_and_no_shutdown() {
    let (server, collector) = patient_server();
    let _unanswered = wait_for("an export", || collector.accept().ok());
    flood_and_finish(server);
}

#[test]
fn a_collector_that_drops_every_export_holds_up_no_call_and_no_shutdown() {
    let (server, collector) = patient_server();
    drop(wait_for("an export", || collector.accept().ok()));
    std::thread::scope(|scope| {
        let client = scope.spawn(|| flood_and_finish(server));
        while !client.is_finished() {
            drop(collector.accept());
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
    });
}
