use std::fs;
use std::path::Path;
use std::process::Command;

use callboard::testing::TestClient;

use super::*;

/// Its check fails while the site has a file `sick`.
fn upload(site: &Path, version: &str) {
    fs::create_dir_all(site.join("incoming")).unwrap();
    let check =
        format!("#!/bin/sh\n! test -e {}/sick || {{ echo unwell >&2; exit 1; }}\n", site.display());
    let pack = format!(
        "printf %s \"$0\" >check && chmod +x check && tar -cf incoming/{version}.tar check"
    );
    assert!(
        Command::new("sh")
            .args(["-c", &pack, &check])
            .current_dir(site)
            .status()
            .unwrap()
            .success()
    );
}

fn go_live(client: &mut TestClient, version: &str) -> String {
    let id = client.start("deploy", json!({ "version": version }));
    client.skip(MINUTE);
    client.answer_task(&id);
    client.skip(20 * MINUTE);
    id
}

#[test]
fn a_release_stays_if_it_is_well_and_is_rolled_back_if_it_falls_sick() {
    let folder = tempfile::tempdir().unwrap();
    let site = folder.path();
    let live = || fs::read_link(site.join("current")).unwrap().file_name().unwrap().to_owned();
    let agree = |_: &Value| json!({ "action": "accept", "content": { "go_live": true } });
    let mut client = TestClient::new(server(site.into())).on_elicit(agree);

    upload(site, "1.0");
    let first = go_live(&mut client, "1.0");
    client.restart(server(site.into()));
    client.skip(40 * MINUTE);
    assert_eq!(client.finish(&first).unwrap().text(), "1.0 is live, and has passed 12 checks.");

    upload(site, "2.0");
    let second = go_live(&mut client, "2.0");
    assert_eq!(live(), "2.0");
    fs::write(site.join("sick"), "").unwrap();
    client.skip(10 * MINUTE);
    assert!(client.finish(&second).unwrap().text().contains("unwell"));
    assert_eq!(live(), "1.0");
}
