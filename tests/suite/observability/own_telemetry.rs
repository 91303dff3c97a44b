//! An author's own metrics, and a program with its own recorder and `tracing` subscriber.

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::tracing;
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::support::assert_mentions;
use crate::support::messages::call;
use crate::support::metrics::{Metrics, Scrape};
use crate::support::process::{run_as_program, workbench};
use crate::support::served::HttpServer;

#[tool]
fn order() {
    metrics::counter!("shop_orders_total").increment(1);
    tracing::info!("order taken");
}

#[test]
fn the_programs_recorder_and_subscriber_work_beside_the_servers_metrics() {
    let log = run_as_program(program);
    let line = log.lines().find(|line| line.contains("order taken")).expect("the tool's line");
    assert_mentions(line, &["request", "gen_ai.tool.name", "\"order\""]);
}

fn program() {
    let own = PrometheusBuilder::new().install_recorder().unwrap();
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let [mut client, idle] = [(); 2].map(|()| TestClient::new(Server::new("shop").tool(order)));
    client.call("order", json!({}));

    let own = Metrics(own.render());
    assert_eq!(own.value("shop_orders_total", &[]), 1.0);
    assert!(!own.0.contains("mcp_") && !client.metrics().0.contains("shop_orders"));
    assert_eq!(
        [client.metrics().calls("order", "ok"), idle.metrics().calls("order", "ok")],
        [1, 0]
    );
}

#[test]
fn under_run_a_tools_own_counter_is_beside_the_servers() {
    let server = HttpServer::start(workbench(&[]));
    let client = server.client(callboard::Revision::MODERN);
    for amount in [3, 4] {
        client.ask(call(1, "sell", json!({ "amount": amount })));
    }
    let metrics = server.metrics();
    assert_eq!(metrics.value("workbench_sold_total", &[]), 7.0);
    assert_eq!(metrics.calls("sell", "ok"), 2);
}

/// The server's text, once `record` has run with the server's recorder.
fn recorded(record: impl FnOnce()) -> Metrics {
    let server = Server::new("shop").tool(order);
    metrics::with_local_recorder(&server.recorder(), record);
    TestClient::new(server).metrics()
}

#[test]
fn each_kind_of_metric_is_served_and_a_histogram_has_the_buckets_of_its_unit() {
    let metrics = recorded(|| {
        metrics::describe_gauge!("shop_stock", "Things in stock.");
        metrics::gauge!("shop_stock", "shelf" => "top").set(5);
        metrics::gauge!("shop_stock", "shelf" => "top").decrement(7);
        metrics::counter!("shop_visits_total").absolute(9);
        metrics::counter!("shop_visits_total").absolute(4);
        metrics::histogram!("shop_wait_seconds").record_many(0.015, 1_000_000);
        metrics::histogram!("shop_basket_bytes").record(5e6);
    });
    assert_mentions(&metrics.0, &["# HELP shop_stock Things in stock.\n"]);
    assert_eq!(metrics.value("shop_stock", &[("shelf", "top")]), -2.0);
    assert_eq!(metrics.value("shop_visits_total", &[]), 9.0);
    let within = |name, edge| metrics.value(name, &[("le", edge)]);
    assert_eq!(["0.01", "0.02"].map(|edge| within("shop_wait_seconds_bucket", edge)), [0.0, 1e6]);
    let edges = ["1000000", "10000000"];
    assert_eq!(edges.map(|edge| within("shop_basket_bytes_bucket", edge)), [0.0, 1.0]);
}

#[test]
fn names_and_labels_that_prometheus_would_refuse_do_not_spoil_the_text() {
    let metrics = recorded(|| {
        metrics::counter!("shop.sales-total", "by whom" => "a\"b\nc\\").increment(1);
        metrics::counter!("shop_twice_total", "a" => "1", "a" => "2").increment(1);
        metrics::counter!("shop_spelled_total", "a" => "1", "b" => "2").increment(1);
        metrics::counter!("shop.spelled_total", "b" => "2", "a" => "1").increment(1);
        metrics::gauge!("callboard_ready").set(5);
        metrics::histogram!("shop_size", "le" => "x", "__name__" => "y", "" => "z").record(1);
        metrics::counter!("").increment(1);
        metrics::gauge!("mcp_tool_calls_total").set(5);
    });
    let lines = |name| metrics.0.lines().filter(|it| it.starts_with(name)).collect::<Vec<_>>();
    assert_eq!(lines("shop_sales"), [r#"shop_sales_total{by_whom="a\"b\nc\\"} 1"#]);
    assert_eq!(lines("shop_twice"), [r#"shop_twice_total{a="2"} 1"#]);
    assert_eq!(lines("shop_spelled").len(), 1);
    assert_eq!(lines("callboard_ready"), ["callboard_ready 1"]);
    assert_eq!(lines("shop_size_count"), ["shop_size_count 1"]);
    assert!(lines(" ").is_empty());
    assert_eq!(lines("# TYPE mcp_tool_calls_total"), ["# TYPE mcp_tool_calls_total counter"]);
    assert_eq!(metrics.value("mcp_tool_calls_total", &[]), 0.0);
}
