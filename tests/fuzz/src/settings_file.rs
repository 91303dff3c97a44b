//! A configuration file loads with something to serve, or is refused by its name.

use std::sync::LazyLock;

use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

pub(crate) fn check(input: &[u8]) {
    let path = FOLDER.path().join("fuzzed.conf");
    std::fs::write(&path, input).unwrap();
    match callboard_gateway::Config::load(&path) {
        Ok(config) => assert!(config.servers.len() + config.tool_names().count() > 0),
        Err(mistake) => assert!(mistake.contains("fuzzed.conf"), "{mistake}"),
    }
}
