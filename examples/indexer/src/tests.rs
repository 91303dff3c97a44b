//! `tests/interop` has one more, which kills the program in mid-task.

use std::fs;
use std::path::Path;
use std::time::Duration;

use callboard::Revision;
use callboard::prelude::*;
use callboard::testing::TestClient;
use tempfile::TempDir;

use super::{BATCH, Index, server};

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

fn large_folder() -> TempDir {
    let folder = folder_with(&[("other/one", b"apart")]);
    for number in 1..3 * BATCH {
        fs::write(folder.path().join(format!("{number:03}")), format!("word{number}")).unwrap();
    }
    folder
}

/// A client whose calls wait for their results, however long those take.
fn client(root: &Path) -> TestClient {
    TestClient::new(server(Some(root.into()), None).handle_after(Duration::from_secs(3600)))
}

fn found(client: &mut TestClient, words: &str) -> Vec<String> {
    let hits = client.call("search", json!({ "words": words })).structured();
    let hits = hits["result"].as_array().expect(words);
    hits.iter().map(|hit| hit["path"].as_str().unwrap().into()).collect()
}

#[test]
fn text_files_are_indexed_and_the_index_outlives_the_server() {
    let root = folder_with(&[
        ("tea.md", b"Green tea, and black"),
        ("deep/er/coffee.md", b"Black coffee"),
        ("image.png", b"black \xff\xfe"),
        ("huge.log", &b"black ".repeat(200_000)),
        (".secrets/key", b"black"),
    ]);
    let totals = client(root.path()).call("index_folder", json!({})).structured();
    assert_eq!(totals, json!({ "indexed": 2, "skipped": 2 }));

    let mut client = client(root.path());
    assert_eq!(found(&mut client, "BLACK"), ["deep/er/coffee.md", "tea.md"]);
    let hits = client.call("search", json!({ "words": "black green" })).structured();
    assert_eq!(hits["result"], json!([{ "path": "tea.md", "excerpt": "Green tea, and black" }]));
    for not_an_operator in ["tea OR coffee", "\"te*", "text:tea", "("] {
        assert_eq!(found(&mut client, not_an_operator), [""; 0]);
    }
}

#[test]
fn indexing_again_follows_the_changes_in_that_folder_alone() {
    let root = folder_with(&[("a/kept", b"old"), ("a/gone", b"old"), ("ab/other", b"old")]);
    let mut client = client(root.path());
    client.call("index_folder", json!({}));
    fs::write(root.path().join("a/kept"), "new").unwrap();
    fs::remove_file(root.path().join("a/gone")).unwrap();
    client.call("index_folder", json!({ "folder": "./a" }));
    assert_eq!(found(&mut client, "new"), ["a/kept"]);
    assert_eq!(found(&mut client, "old"), ["ab/other"]);
}

#[test]
fn each_batch_reports_progress() {
    let root = large_folder();
    let mut client = client(root.path());
    assert_eq!(client.call("index_folder", json!({})).structured()["indexed"], 3 * BATCH);
    let reports = client.take_notifications();
    let done: Vec<_> = reports.iter().filter_map(|it| it["params"]["progress"].as_f64()).collect();
    assert_eq!(done, [100.0, 200.0, 300.0]);
}

#[test]
fn a_cancelled_task_stops_within_a_batch() {
    let root = large_folder();
    let server = server(Some(root.path().into()), None).handle_after(Duration::from_millis(50));
    let mut client = TestClient::new(server);
    let index = client.server().state::<Index>().unwrap();
    let holding_it_up = index.lock();
    let handle = client.call("index_folder", json!({})).structured();
    let cancelled = client.call("cancel_task", json!({ "task_id": handle["task_id"] }));
    assert_eq!(cancelled.text(), "The task is cancelled.");
    drop(holding_it_up);

    // Only one runs at a time, so the first has stopped by the end of this one.
    let mut next = client.call("index_folder", json!({ "folder": "other" })).structured();
    while next["status"] == "working" {
        next = client.call("wait_for_task", json!({ "task_id": next["task_id"] })).structured();
    }
    assert_eq!(found(&mut client, "apart"), ["other/one"]);
    assert_eq!(found(&mut client, "word101"), [""; 0]);
}

#[cfg(unix)]
#[test]
fn nothing_outside_the_root_is_read() {
    let both = folder_with(&[("root/inside", b"word"), ("outside/secret", b"word")]);
    let (root, outside) = (both.path().join("root"), both.path().join("outside"));
    std::os::unix::fs::symlink(&outside, root.join("door")).unwrap();
    std::os::unix::fs::symlink(outside.join("secret"), root.join("window")).unwrap();
    let mut client = client(&root);
    for folder in ["..", "../outside", outside.to_str().unwrap(), "door", "missing", "inside"] {
        let refused = client.call("index_folder", json!({ "folder": folder }));
        assert!(refused.is_error && refused.text().contains("the root has no folder"), "{folder}");
    }
    client.call("index_folder", json!({}));
    assert_eq!(found(&mut client, "word"), ["inside"]);
}

#[test]
fn it_does_not_start_without_a_root() {
    let refusal = TestClient::connect(server(None, None), Revision::MODERN).err().unwrap();
    assert!(refusal.to_string().contains("set INDEXER_ROOT"), "{refusal}");
}
