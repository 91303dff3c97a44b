//! Records where this source came from, for the projects that `callboard new` makes.

use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    String::from_utf8(output.stdout).ok().filter(|_| output.status.success())
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let origin = git(&["remote", "get-url", "origin"]).unwrap_or_default();
    // A URL with a user in it may hold a password, which must not end up in the binary.
    if origin.starts_with("https://") && !origin.contains('@') {
        println!("cargo::rustc-env=SOURCE_REPOSITORY={}", origin.trim());
    }
}
