//! Static keys from a file.

use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};

use super::*;
use crate::support::process::Process;
use crate::support::{assert_mentions, wait_until};

pub(super) const ADA: &str = "ada-0123456789abcdef";
const BOB: &str = "bob/0123456789+abcdef==";

/// In one step, so that the server never reads half a file.
pub(super) fn replace(path: &Path, contents: impl AsRef<[u8]>) {
    let draft = path.with_extension("new");
    std::fs::write(&draft, contents).unwrap();
    std::fs::rename(draft, path).unwrap();
}

/// As Notepad, PowerShell and old Macs save text.
pub(super) fn encodings() -> [fn(&str) -> Vec<u8>; 3] {
    [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| text.trim_end().replace('\n', "\r").into(),
    ]
}

fn with_keys(path: &Path, contents: impl AsRef<[u8]>) -> Command {
    replace(path, contents);
    let mut command = workbench(&["--api-keys", path.to_str().unwrap()]);
    command.env("WORKBENCH_CALLERS", "1");
    command
}

#[track_caller]
fn seen_with(server: &HttpServer, key: &str) -> Value {
    let client = HttpClient::connect_as(server.address, Revision::MODERN, key);
    text_of(&client.ask(call(1, "claims", json!({})))).parse().unwrap()
}

#[test]
fn plain_and_hashed_keys_are_read_however_the_file_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let hash = digest(&SHA256, BOB.as_bytes());
    let hex: String = hash.as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
    let text = format!("# Staff\n\n  {ADA}\tzoë  read, admin # lead\nsha256:{hex}\u{a0}bob \n");
    for encode in encodings() {
        let server = HttpServer::start(with_keys(&folder.path().join("keys"), encode(&text)));
        assert_eq!(seen_with(&server, ADA), json!(["api-key", "zoë", ["read", "admin"], null]));
        assert_eq!(seen_with(&server, BOB), json!(["api-key", "bob", [], null]));
        for wrong in [&format!("sha256:{hex}"), &hex, &ADA[1..], "bob"] {
            let refusal = present(&server, wrong).expect(401);
            assert_mentions(challenge(&refusal), &["invalid_token", "realm="]);
        }
        server.send(Request::new("GET", "/.well-known/oauth-protected-resource")).expect(404);
    }
}

#[test]
fn a_change_to_the_file_takes_effect_and_a_broken_file_lets_no_one_in() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("keys");
    let server = HttpServer::start(with_keys(&path, format!("{ADA} ada")));
    let session = HttpClient::connect_as(server.address, Revision::LEGACY, ADA);

    replace(&path, format!("{BOB} ada admin"));
    wait_until("the key to be revoked", || session.post(whoami()).status == 401);
    assert_eq!(text_of(&session.with_token(BOB).ask(call(1, "admin_only", json!({})))), "ada");

    replace(&path, BOB);
    wait_until("the file to be refused", || present(&server, BOB).status == 503);
    assert_mentions(&server.process.wait_for_log("no API key works"), &["line 1"]);
    replace(&path, format!("{BOB} bob"));
    wait_until("the key to work again", || present(&server, BOB).status == 200);
    assert!(!server.process.log().contains(BOB));
}

#[test]
fn a_line_that_could_be_misread_stops_the_start_and_is_named_but_not_quoted() {
    let folder = tempfile::tempdir().unwrap();
    for line in [
        "KEY",
        "KEY,ada,admin",
        "KEY, ada",
        "KEY: ada",
        "KEY = ada",
        "KEY | ada",
        "KEY ada,admin",
        "KEY ada; admin",
        "KEY \"ada\"",
        "\"KEY\" ada",
        "ada KEY",
        "ada.lovelace@example.com KEY",
        "KEY ada “admin”",
        "sha256:KEY ada",
        &format!("{BOB} ada"),
    ] {
        println!("with {line}");
        let text = format!("{BOB} bob\r\n{}\r\n", line.replace("KEY", ADA));
        let mut process = Process::spawn(with_keys(&folder.path().join("keys"), text));
        // A server that took the file would end well at the end of its input.
        drop(process.take_pipes());
        assert!(!process.wait_for_exit().success());
        assert_mentions(&process.log(), &["line 2"]);
        assert!(!process.log().contains("0123456789"));
    }
}
