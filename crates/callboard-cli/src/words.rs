//! Making sense of the words of a command line.

use std::path::Path;

use callboard_gateway::__private::is_name_character;

/// Reads `NAME=VALUE`, or a bare `NAME` for the value that it has here.
pub(crate) fn variable(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some(("", _)) => Err("expected NAME=VALUE or NAME".into()),
        Some((name, value)) => Ok((name.into(), value.into())),
        None => (std::env::var(text).map(|value| (text.into(), value)))
            .map_err(|_| format!("the variable {text} is not set")),
    }
}

/// What to call a server: the stem of its script or package, or else of its program.
pub(crate) fn name_of(words: &[String]) -> String {
    const LAUNCHERS: [&str; 12] =
        ["python", "node", "npx", "uv", "uvx", "run", "deno", "bun", "bunx", "pipx", "sh", "bash"];
    let stems = (words.iter().filter(|word| !word.starts_with('-')))
        .filter_map(|word| Path::new(word).file_stem()?.to_str()?.split('@').next());
    let is_launcher =
        |stem: &str| LAUNCHERS.contains(&stem.trim_end_matches(|it: char| it.is_ascii_digit()));
    let mut names = stems.filter(|stem| !stem.is_empty() && !is_launcher(stem));
    let name = names.find(|stem| stem.chars().all(is_name_character));
    name.unwrap_or("server").into()
}
