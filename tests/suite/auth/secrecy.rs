//! No token is written anywhere.

use super::api_keys::{ADA, replace};
use super::*;
use crate::support::metrics::Scrape;
use crate::support::{ERAS, wait_for};

#[test]
fn no_token_reaches_the_log_a_span_a_metric_the_store_or_a_reply() {
    let (key, folder) = (Key::ed("key"), tempfile::tempdir().unwrap());
    let (issuer, keys) = (Issuer::with_keys(&[key.jwk()]), folder.path().join("keys"));
    issuer.serve("/v1/traces", json!({}));
    replace(&keys, format!("{ADA} ada"));
    let store = format!("sqlite://{}/store", folder.path().display());
    let flags = ["--log", "trace", "--api-keys", keys.to_str().unwrap(), "--store", &store];
    let mut command = trusting(&issuer.url, &flags);
    command.envs([
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &*format!("{}/v1/traces", issuer.url)),
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("OTEL_BSP_SCHEDULE_DELAY", "20"),
    ]);
    let server = HttpServer::start(command);

    let claims = claims_of(&issuer.url, "ada");
    let (good, forged) = (key.sign(&claims), Key::ed("key").sign(&claims));
    let tokens = [&good, ADA, &forged, "unknown-0123456789"];
    let mut written = String::new();
    for token in tokens {
        for request in [
            bare().bearer(token),
            bare().bearer(&format!("{token} {token}")),
            bare().at(&format!("/mcp?access_token={token}")),
            bare().at(&format!("/elsewhere?access_token={token}")),
        ] {
            let mut response = server.send(request);
            written += response.header("www-authenticate").unwrap_or_default();
            written += &response.text();
        }
    }
    for (era, token) in ERAS.into_iter().zip(tokens) {
        let client = HttpClient::connect_as(server.address, era, token);
        for tool in ["claims_isolated", "claims_task", "admin_only"] {
            written += &client.post(call(1, tool, json!({}))).text();
        }
    }
    let ada = HttpClient::connect_as(server.address, Revision::MODERN, &good);
    ada.ask(call(1, "log_text", json!({ "text": "the last line" })));
    server.process.wait_for_log("said the last line");
    written += &wait_for("the last span", || {
        let spans = String::from_utf8(issuer.requests("/v1/traces").concat()).unwrap();
        spans.contains("tools/call log_text").then_some(spans)
    });
    written += &(server.metrics().0 + &server.process.log());
    for file in ["store", "store-wal"] {
        written += &String::from_utf8_lossy(&std::fs::read(folder.path().join(file)).unwrap());
    }
    for part in tokens.iter().flat_map(|token| token.split('.')) {
        assert!(!written.contains(part), "{part} was written");
    }
}
