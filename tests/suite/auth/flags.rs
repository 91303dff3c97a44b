//! Mistakes in the settings stop the start.

use super::*;
use crate::support::assert_mentions;
use crate::support::process::Process;

#[test]
fn each_mistake_is_named() {
    let (folder, issuer) = (tempfile::tempdir().unwrap(), Issuer::empty());
    for (name, text) in [
        ("pem", "-----BEGIN PUBLIC KEY-----"),
        ("single", r#"{"kty": "OKP"}"#),
        ("shared", r#"{"keys": [{"kty": "oct", "k": "c2VjcmV0"}]}"#),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let both = format!("--public-url {PUBLIC_URL} --auth-issuer {}", issuer.url);
    // The unspecified address is not loopback by name, yet could lead only to the test's issuer.
    let exposed = issuer.url.replace("127.0.0.1", "0.0.0.0");
    for (flags, advice) in [
        (format!("--auth-issuer {}", issuer.url), "needs --public-url"),
        ("--auth-jwks pem".into(), "need --auth-issuer"),
        ("--auth-audience tools".into(), "need --auth-issuer"),
        ("--auth-scope mcp".into(), "needs --auth-issuer or --api-keys"),
        ("--public-url mcp.example.com".into(), "whole URL"),
        (format!("--public-url {PUBLIC_URL}#top"), "whole URL"),
        (format!("--public-url {PUBLIC_URL} --auth-issuer login"), "whole URL"),
        (format!("--public-url {PUBLIC_URL} --auth-issuer {exposed}"), "must use https"),
        (format!("{both} --auth-jwks {exposed}/keys"), "must use https"),
        (format!("{both} --auth-jwks absent"), "cannot read absent"),
        (format!("{both} --auth-jwks pem"), "not JSON"),
        (format!("{both} --auth-jwks single"), "list of `keys`"),
        (format!("{both} --auth-jwks shared"), "no RSA, EC or EdDSA key"),
        (format!("{both} --auth-scope a\"b"), "not one scope"),
        (format!("{both} --scope-implies admin"), "admin=write"),
        (format!("{both} --scope-implies admin="), "not one scope"),
        ("--api-keys absent".into(), "cannot read --api-keys absent"),
        ("--caller-concurrency 0".into(), "above 0"),
        ("--caller-rate 10".into(), "10/s"),
    ] {
        println!("with {flags}");
        let mut command = workbench(&flags.split(' ').collect::<Vec<_>>());
        command.current_dir(&folder).env("NO_PROXY", "*");
        let mut process = Process::spawn(command);
        drop(process.take_pipes());
        assert!(!process.wait_for_exit().success());
        assert_mentions(&process.log(), &[advice]);
    }
}
