//! A server in a program that has its own `metrics` recorder and `tracing` subscriber.

use callboard::prelude::*;
use callboard::testing::TestClient;
use callboard::tracing;
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::support::assert_mentions;
use crate::support::metrics::{Metrics, Scrape};
use crate::support::process::run_as_program;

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
