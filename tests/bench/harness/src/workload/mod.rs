//! What a workload is made of. `all` has the table of them.

mod all;
mod extras;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::PossibleValue;

pub use self::all::ALL;
use self::extras::Extras;
pub use self::extras::Launch;
use crate::call::Call;
use crate::protocol::Era;
use crate::server::Role;
use crate::summary::Summary;
use crate::trial::Trial;

/// One table of the report, with a row for each case on each server.
#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    pub title: &'static str,
    pub roles: &'static [Role],
    pub cases: &'static [Case],
    pub summaries: &'static [Summary],
}

#[derive(Clone, Copy)]
pub struct Case {
    /// Tells the case from the others in its workload.
    pub label: &'static str,
    pub trial: Trial,
    pub call: Call,
    pub transport: Transport,
    /// Runs before each start of a server.
    pub extras: fn(&Launch) -> Result<Extras>,
}

#[derive(Clone, Copy)]
pub enum Transport {
    /// One call at a time on each connection. A legacy connection has a session of its own.
    Http { era: Era, connections: usize },
    /// 2026-07-28 requests through one pair of pipes.
    Stdio { in_flight: usize },
}

impl Transport {
    /// How many calls it can carry at once.
    pub fn width(self) -> usize {
        match self {
            Self::Http { connections, .. } => connections,
            Self::Stdio { in_flight } => in_flight,
        }
    }
}

impl ValueEnum for Workload {
    fn value_variants<'a>() -> &'a [Self] {
        ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name).help(self.title))
    }
}
