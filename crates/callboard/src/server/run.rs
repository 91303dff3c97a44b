//! A server as the whole of a program.

use std::io::Write;
use std::process::ExitCode;

use super::worker::serve_as_worker;
use super::{ServeError, Server};
use crate::caller::Caller;
use crate::isolation::{ProcessRole, tool_to_serve};
use crate::os;
use crate::telemetry::install_log;

/// With more than 256 connections ready at once, tokio moves some to a queue that it seldom looks
/// at by default, and those wait many times as long as the rest.
const SHARED_QUEUE_EVERY: u32 = 2;

impl Server {
    /// Runs the server as the whole program: reads the standard flags and `CALLBOARD_*`
    /// variables, sets up logging and a tokio runtime, and [`serve`](Self::serve)s.
    ///
    /// The exit code is 0 after a clean shutdown, 2 for a bad command line, and 1 otherwise.
    pub fn run(mut self) -> ExitCode {
        let about = &self.implementation;
        let command = clap::Command::new(about.name.clone())
            .version(about.version.clone())
            .about(
                about
                    .description
                    .clone()
                    .unwrap_or("An MCP server, on stdio unless given --http.".into()),
            )
            .args(self.flags())
            .args_override_self(true);
        self.settings.apply(&mut command.get_matches());
        self.run_as_set()
    }

    /// The standard flags, for a [`clap`] command of your own. Their help shows this server's
    /// settings as the defaults.
    pub fn flags(&self) -> Vec<clap::Arg> {
        self.settings.flags()
    }

    /// Like [`run`](Self::run), for a program that has parsed its own command line.
    ///
    /// # Panics
    /// If the command that `given` came from did not have the [`flags`](Self::flags).
    pub fn run_with(mut self, given: &clap::ArgMatches) -> ExitCode {
        self.settings.apply(&mut given.clone());
        self.settings.are_from_flags = false;
        self.run_as_set()
    }

    fn run_as_set(self) -> ExitCode {
        if let Some(tool) = tool_to_serve() {
            serve_as_worker(self, tool);
        }
        let name = self.implementation.name.clone();
        let log = install_log(&name, &self.settings);
        // A program that has a recorder of its own keeps it.
        let _ = metrics::set_global_recorder(self.recorder());
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let served =
            block_on_own_loop(builder.global_queue_interval(SHARED_QUEUE_EVERY), self.serve());
        drop(log);
        match served {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                let _ = writeln!(std::io::stderr(), "{name}: {error}");
                ExitCode::FAILURE
            }
        }
    }

    /// Serves on the current tokio runtime, over HTTP if an address is set and else on stdio,
    /// until SIGTERM, Ctrl-C or the end of input. A second signal cuts the drain short.
    ///
    /// On stdio, it takes standard input and output for the protocol, for good: whatever the
    /// program prints goes to standard error, and whatever it reads is empty.
    pub async fn serve(self) -> Result<(), ServeError> {
        os::raise_descriptor_limit();
        let mut signals = os::Signals::listen()?;
        // Before the lifespans run, since they may print.
        let stdio = self.settings.http.is_none().then(os::take_stdio).transpose()?;
        let mut running = self.prepare(ProcessRole::Server).await?;
        let opened = tokio::select! {
            opened = running.open_state() => Some(opened),
            () = signals.next() => None,
        };
        if let Some(Ok(())) = opened {
            if let Some((input, output)) = stdio {
                running.serve_lines(input, output, Caller::Local);
            }
            tokio::select! {
                () = running.stopping() => {}
                () = signals.next() => tracing::info!("shutting down"),
            }
        }
        running.shut_down_until(signals.next()).await.and(opened.unwrap_or(Ok(())))
    }
}

pub(super) fn block_on_own_loop(
    builder: &mut tokio::runtime::Builder,
    serve: impl Future<Output = Result<(), ServeError>>,
) -> Result<(), ServeError> {
    let event_loop = builder.enable_all().build()?;
    let served = event_loop.block_on(serve);
    // Waiting here would be waiting for whatever is stuck.
    event_loop.shutdown_background();
    served
}
