//! A configuration file loads with something to serve, or is refused by its name.

use std::sync::LazyLock;

use tempfile::TempDir;

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

pub(crate) fn check(input: &[u8]) {
    let path = FOLDER.path().join("fuzzed.conf");
    std::fs::write(&path, input).unwrap();
    match crate::config::load(&path) {
        Ok(config) => {
            assert!(config.servers.len() + config.tools.len() > 0);
            config.servers.values().for_each(|server| _ = server.tool_filter.passes("a_tool"));
        }
        Err(mistake) => assert!(mistake.contains("fuzzed.conf"), "{mistake}"),
    }
}
