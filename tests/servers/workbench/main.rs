//! The server for black-box tests and the benchmark: public API and default settings only.

mod callers;
mod faults;
mod flows;
mod jobs;
mod observed;
mod plain;
mod processes;
#[path = "../../../examples/unit-converter/src/units.rs"]
mod units;

use callboard::prelude::*;

fn main() -> ExitCode {
    Server::new("workbench")
        .merge(plain::server())
        .merge(faults::server())
        .merge(processes::server())
        .merge(jobs::server())
        .merge(flows::server())
        .merge(callers::server())
        .merge(observed::server())
        .run()
}
