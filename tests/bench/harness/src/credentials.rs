//! Bearer tokens for callers, and the files by which a server knows them.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Only names: with its keys in a file, the server contacts neither.
pub const ISSUER: &str = "https://issuer.example";
pub const AUDIENCE: &str = "https://tools.example/mcp";
const TOKEN_SCRIPT: &str = "tests/bench/peers/python/tokens.py";

/// RS256 tokens, each for another subject. Their issuer's key goes to `jwks`.
pub fn jwts(python: &Path, jwks: &Path, count: usize) -> Result<Vec<String>> {
    let mut command = Command::new(python);
    command.args([TOKEN_SCRIPT, ISSUER, AUDIENCE]).arg(jwks).arg(count.to_string());
    let made = command.output().with_context(|| format!("cannot start {}", python.display()))?;
    ensure!(made.status.success(), "making tokens: {}", String::from_utf8_lossy(&made.stderr));
    Ok(String::from_utf8(made.stdout)?.lines().map(str::to_owned).collect())
}

/// API keys, each for another subject. They are listed in `file`.
pub fn api_keys(file: &Path, count: usize) -> Result<Vec<String>> {
    let keys: Vec<String> = (0..count).map(|_| secret()).collect::<Result<_>>()?;
    let lines = keys.iter().enumerate().map(|(number, key)| format!("{key} caller-{number}\n"));
    fs::write(file, lines.collect::<String>())?;
    Ok(keys)
}

pub fn secret() -> Result<String> {
    let mut bytes = [0; 32];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(bytes.map(|byte| format!("{byte:02x}")).concat())
}
