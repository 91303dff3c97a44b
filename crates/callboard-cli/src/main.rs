//! The `callboard` command.

mod client;
mod dev;
mod install;
mod scaffold;
mod serve;
mod tasks;
mod terminal;
mod words;

use std::fmt::Display;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

/// Host existing MCP servers and commands under supervision, and develop new ones
#[derive(Parser)]
#[command(
    name = "callboard",
    version,
    after_help = "\
Exit codes: 0 success, 1 failure or a tool's error, 2 a bad command line or configuration,
3 the server cannot be reached, 4 the server refused the request, 130 or 143 interrupted."
)]
enum Cli {
    /// Host a stdio server, or the servers and command tools of a file
    Serve(Box<serve::Serve>),
    /// Make a Rust project with one tool and one test
    New(scaffold::New),
    /// Show a server's tools, resources and prompts, and what each costs in tokens
    List(client::List),
    /// Call a tool
    Call(client::Call),
    /// Read a resource
    Read(client::Read),
    /// List, show, retry or cancel a running server's tasks
    Tasks(tasks::Tasks),
    /// Open the MCP Inspector on a server
    Dev(dev::Dev),
    /// Add a server to a host's configuration
    Install(install::Install),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Why a command failed, and the exit code that tells a script so.
struct Failure {
    code: u8,
    message: String,
}

impl Failure {
    fn usage(message: impl Display) -> Self {
        Self { code: 2, message: message.to_string() }
    }

    fn unreachable(message: impl Display) -> Self {
        Self { code: 3, message: message.to_string() }
    }

    fn refused(message: impl Display) -> Self {
        Self { code: 4, message: message.to_string() }
    }

    /// With the code that a shell gives a program which this signal ends.
    fn interrupted(signal: u8) -> Self {
        Self { code: 128 + signal, message: "interrupted".into() }
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { code: 1, message }
    }
}

fn block_on<T>(work: impl Future<Output = T>) -> Result<T, String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    Ok(runtime.map_err(|error| format!("cannot start an event loop: {error}"))?.block_on(work))
}

fn command_line() -> clap::Command {
    let standard = serve::bare_server("callboard").flags();
    Cli::command().mut_subcommand("serve", |it| it.next_help_heading("Serving").args(standard))
}

fn run(given: &ArgMatches) -> Result<ExitCode, Failure> {
    match Cli::from_arg_matches(given).map_err(Failure::usage)? {
        Cli::Serve(serve) => return serve.run(given.subcommand_matches("serve").unwrap_or(given)),
        Cli::New(new) => new.run()?,
        Cli::List(list) => list.run()?,
        Cli::Call(call) => return call.run(),
        Cli::Read(read) => read.run()?,
        Cli::Tasks(tasks) => tasks.run()?,
        Cli::Dev(dev) => return dev.run(),
        Cli::Install(install) => install.run()?,
        Cli::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command_line(), "callboard", &mut script);
            terminal::write(&script)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn main() -> ExitCode {
    run(&command_line().get_matches()).unwrap_or_else(|failure| {
        terminal::warn(failure.message);
        failure.code.into()
    })
}
