//! Where an issuer's keys come from, and what happens when they change or cannot be had.

use std::time::Instant;

use super::api_keys::{encodings, replace};
use super::issuer::DISCOVERY;
use super::*;
use crate::support::{assert_mentions, wait_until};

#[test]
fn keys_are_found_by_each_form_of_discovery() {
    let (key, issuer) = (Key::ed("key"), Issuer::empty());
    issuer.publish(&[key.jwk()]);
    for (tenant, path) in [
        ("/a", "/.well-known/oauth-authorization-server/a"),
        ("/b/", "/.well-known/openid-configuration/b"),
        ("/realms/c", "/realms/c/.well-known/openid-configuration"),
        ("", "/.well-known/openid-configuration"),
    ] {
        let name = format!("{}{tenant}", issuer.url);
        issuer.describe(path, &name);
        let server = HttpServer::start(trusting(&name, &[]));
        present(&server, &key.sign(&claims_of(&name, "ada"))).expect(200);
    }
}

#[test]
fn metadata_about_another_issuer_is_not_believed() {
    let key = Key::ed("key");
    let issuer = Issuer::with_keys(&[key.jwk()]);
    issuer.describe(DISCOVERY, "https://other.example");
    let server = HttpServer::start(trusting(&issuer.url, &[]));
    present(&server, &key.sign(&claims_of(&issuer.url, "ada"))).expect(503);
    server.process.wait_for_log("is about another issuer");
    assert!(issuer.requests("/keys").is_empty());
}

#[test]
fn keys_on_loopback_are_not_fetched_through_a_proxy() {
    let (key, proxy) = (Key::ed("key"), Issuer::empty());
    let issuer = Issuer::with_keys(&[key.jwk()]);
    let mut command = trusting(&issuer.url, &[]);
    command.env("HTTP_PROXY", &proxy.url).env_remove("NO_PROXY").env_remove("no_proxy");
    present(&HttpServer::start(command), &key.sign(&claims_of(&issuer.url, "ada"))).expect(200);
    assert!(proxy.requests(DISCOVERY).is_empty());
}

#[test]
fn a_new_key_at_a_url_is_taken_and_a_withdrawn_one_stops_working() {
    let [old, new] = ["old", "new"].map(Key::ed);
    let issuer = Issuer::with_keys(&[old.jwk()]);
    let server = HttpServer::start(trusting(&issuer.url, &["--auth-jwks", &issuer.keys_url()]));
    let claims = claims_of(&issuer.url, "ada");
    present(&server, &old.sign(&claims)).expect(200);

    issuer.publish(&[new.jwk()]);
    wait_until("the new key to work", || present(&server, &new.sign(&claims)).status == 200);
    present(&server, &old.sign(&claims)).expect(401);
    assert!(issuer.requests(DISCOVERY).is_empty());
}

#[test]
fn a_file_of_keys_is_followed_as_it_changes_breaks_and_is_mended() {
    let (folder, issuer) = (tempfile::tempdir().unwrap(), Issuer::empty());
    let path = folder.path().join("jwks.json");
    let file_of = |key: &Key| format!("{:#}\n", json!({ "keys": [key.jwk()] }));
    let mut key = Key::ed("key");
    replace(&path, file_of(&key));
    let server = HttpServer::start(trusting(&issuer.url, &["--auth-jwks", path.to_str().unwrap()]));
    let claims = claims_of(&issuer.url, "ada");
    present(&server, &key.sign(&claims)).expect(200);

    for encode in encodings() {
        let withdrawn = std::mem::replace(&mut key, Key::ed("key"));
        replace(&path, encode(&file_of(&key)));
        wait_until("the new key to work", || present(&server, &key.sign(&claims)).status == 200);
        present(&server, &withdrawn.sign(&claims)).expect(401);
    }
    for (text, status) in [("{".into(), 503), (file_of(&key), 200)] {
        replace(&path, text);
        wait_until("the change", || present(&server, &key.sign(&claims)).status == status);
    }
}

/// One at the start, and one for each five seconds.
fn most_fetches(since: Instant) -> usize {
    2 + since.elapsed().as_secs() as usize / 5
}

#[test]
fn a_flood_of_unknown_key_ids_causes_few_fetches() {
    let (start, rig) = (Instant::now(), Rig::start(&[]));
    let claims = claims_of(&rig.issuer.url, "ada");
    for number in 0..100 {
        present(&rig.server, &Key::ed(&number.to_string()).sign(&claims)).expect(401);
        present(&rig.server, &rig.token(&number.to_string(), "")).expect(200);
    }
    assert!(rig.issuer.requests("/keys").len() <= most_fetches(start));
}

#[test]
fn clients_that_leave_during_a_fetch_cause_no_more_of_them() {
    let (start, rig) = (Instant::now(), Rig::start(&[]));
    present(&rig.server, &rig.token("ada", "")).expect(200);
    let unknown = bare().bearer(&Key::ed("unknown").sign(&claims_of(&rig.issuer.url, "ada")));
    rig.issuer.stall(true);
    for _ in 0..30 {
        let _leaving = unknown.begin(rig.server.address);
        // Known keys go on working meanwhile.
        present(&rig.server, &rig.token("ada", "")).expect(200);
    }
    rig.issuer.stall(false);
    rig.server.send(unknown).expect(401);
    let fetches = rig.issuer.requests(DISCOVERY).len();
    assert!(fetches <= most_fetches(start), "{fetches} fetches");
}

#[test]
fn with_no_keys_nothing_is_let_in_until_the_issuer_is_back() {
    let (key, issuer) = (Key::ed("key"), Issuer::empty());
    let server = HttpServer::start(trusting(&issuer.url, &[]));
    let token = key.sign(&claims_of(&issuer.url, "ada"));
    let mut refusal = present(&server, &token).expect(503);
    assert!(refusal.header("retry-after").is_some());
    assert_eq!(refusal.json()["error"]["data"]["reason"], "auth_unavailable");
    assert_mentions(&server.process.wait_for_log("cannot get the issuer's keys"), &["404"]);

    issuer.publish(&[key.jwk()]);
    issuer.describe(DISCOVERY, &issuer.url);
    wait_until("the token to work", || present(&server, &token).status == 200);
}

#[test]
fn known_keys_outlast_a_failed_fetch() {
    let rig = Rig::start(&[]);
    present(&rig.server, &rig.token("ada", "")).expect(200);
    rig.issuer.serve("/keys", json!("down for maintenance"));
    let unknown = Key::ed("unknown").sign(&claims_of(&rig.issuer.url, "ada"));
    wait_until("a fetch to fail", || {
        assert_ne!(present(&rig.server, &unknown).status, 200);
        rig.server.process.log().contains("cannot get the issuer's keys")
    });
    present(&rig.server, &rig.token("bob", "")).expect(200);
}
