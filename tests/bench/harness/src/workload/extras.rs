//! The flags, variables, credentials and other programs that cases ask for.

use std::path::{self, Path};

use anyhow::Result;

use crate::collector::Collector;
use crate::credentials::{self, AUDIENCE, ISSUER};
use crate::postgres::Postgres;
use crate::server::{PYTHON, Role, Server};
use crate::trial::Setup;

/// As many as the usual load has connections.
const CALLERS: usize = 64;

/// A server that is about to start.
pub struct Launch<'a> {
    pub setup: &'a Setup,
    pub server: &'a Server,
    /// For any files that it needs.
    pub folder: &'a Path,
}

/// What a case adds to a server's command line, environment and company.
#[derive(Default)]
pub struct Extras {
    /// Runs this instead of the server's usual program. Relative to the target folder.
    pub program: Option<&'static str>,
    pub flags: Vec<String>,
    /// The command of a server to host, which goes after `--`.
    pub hosted: Vec<String>,
    pub environment: Vec<(&'static str, String)>,
    /// The closed loop's connections take these bearer tokens in turn.
    pub tokens: Vec<String>,
    pub postgres: Option<Postgres>,
    pub collector: Option<Collector>,
}

pub(super) fn none(_: &Launch) -> Result<Extras> {
    Ok(Extras::default())
}

/// Callboard is the server in tests/bench/callboard, rather than the workbench.
pub(super) fn bench_server(launch: &Launch) -> Result<Extras> {
    let program = (launch.server.role == Role::Callboard).then_some("release/bench-server");
    Ok(Extras { program, ..Extras::default() })
}

pub(super) fn listed_tools<const COUNT: usize>(launch: &Launch) -> Result<Extras> {
    let environment = vec![("LISTED_TOOLS", COUNT.to_string())];
    Ok(Extras { environment, ..bench_server(launch)? })
}

/// The Python SDK's JSON replies, which it uses elsewhere, leave out notifications.
pub(super) fn with_progress(launch: &Launch) -> Result<Extras> {
    Ok(if launch.server.role == Role::Python { flags(&["--sse"]) } else { Extras::default() })
}

/// Each run has other folders, which would make the stored tasks another deployment's.
pub(super) fn one_deployment(_: &Launch) -> Result<Extras> {
    Ok(flags(&["--deployment", "bench"]))
}

pub(super) fn postgres(launch: &Launch) -> Result<Extras> {
    let postgres = Postgres::start(launch.setup.scratch.folder()?)?;
    let environment = vec![("CALLBOARD_STORE", postgres.url.clone())];
    Ok(Extras { environment, postgres: Some(postgres), ..Extras::default() })
}

pub(super) fn jwts(launch: &Launch) -> Result<Extras> {
    let file = launch.folder.join("jwks.json");
    let tokens = credentials::jwts(&launch.setup.target_dir.join(PYTHON.program), &file, CALLERS)?;
    let file = file.to_string_lossy();
    let oauth = flags(&["--public-url", AUDIENCE, "--auth-issuer", ISSUER, "--auth-jwks", &file]);
    Ok(Extras { tokens, ..oauth })
}

pub(super) fn api_keys(launch: &Launch) -> Result<Extras> {
    let file = launch.folder.join("api-keys");
    let tokens = credentials::api_keys(&file, CALLERS)?;
    Ok(Extras { tokens, ..flags(&["--api-keys", &file.to_string_lossy()]) })
}

pub(super) fn every_trace(_: &Launch) -> Result<Extras> {
    Ok(export_to(Collector::live()?))
}

pub(super) fn one_trace_in_100(_: &Launch) -> Result<Extras> {
    let mut extras = export_to(Collector::live()?);
    extras.environment.extend([
        ("OTEL_TRACES_SAMPLER", "parentbased_traceidratio".into()),
        ("OTEL_TRACES_SAMPLER_ARG", "0.01".into()),
        // The default, 5 s, could put every export after the timed part.
        ("OTEL_BSP_SCHEDULE_DELAY", "250".into()),
    ]);
    Ok(extras)
}

pub(super) fn dead_collector(_: &Launch) -> Result<Extras> {
    Ok(export_to(Collector::dead()?))
}

/// Callboard is the `callboard` command, with the Python server as its child.
pub(super) fn hosting_python(launch: &Launch) -> Result<Extras> {
    if launch.server.role != Role::Callboard {
        return Ok(Extras::default());
    }
    let python = path::absolute(launch.setup.target_dir.join(PYTHON.program))?;
    let mut hosted = vec![python.to_string_lossy().into_owned()];
    hosted.extend(PYTHON.script.map(str::to_owned));
    Ok(Extras { program: Some("release/callboard"), hosted, ..flags(&["serve"]) })
}

fn export_to(collector: Collector) -> Extras {
    let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", collector.address));
    Extras { environment: vec![endpoint], collector: Some(collector), ..Extras::default() }
}

fn flags(flags: &[&str]) -> Extras {
    Extras { flags: flags.iter().map(|&flag| flag.into()).collect(), ..Extras::default() }
}
