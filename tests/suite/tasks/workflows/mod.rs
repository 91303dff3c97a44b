//! Workflows: steps, sleeps, keys and clean-up, and what an operator sees of them.

mod clean_up;
#[cfg(unix)]
mod kills;
#[cfg(unix)]
mod operator;
#[cfg(unix)]
mod processes;
mod steps;
mod waits;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use callboard::prelude::*;

use crate::support::wait_until;

const HOUR: Duration = Duration::from_secs(3600);

/// What steps have done. Unlike a server's own state, it outlives a restart.
#[derive(Clone, Default)]
struct World(Arc<Mutex<Vec<String>>>);

impl World {
    /// Gives how often it has now been noted.
    fn note(&self, event: impl Into<String>) -> Result<usize, ToolError> {
        let (event, mut events) = (event.into(), self.0.lock().unwrap());
        events.push(event.clone());
        Ok(events.iter().filter(|it| **it == event).count())
    }

    fn events(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }

    #[track_caller]
    fn wait_for(&self, event: &str) {
        wait_until(event, || self.events().iter().any(|it| it == event));
    }

    /// Notes the event, and the first time never returns.
    async fn hang_once(&self, event: &str) -> Result<(), ToolError> {
        if self.note(event)? == 1 { std::future::pending().await } else { Ok(()) }
    }

    fn server(&self, tool: Tool) -> Server {
        Server::new("flows").state(self.clone()).tool(tool)
    }
}

#[data]
struct Consent {
    ok: bool,
}

fn consent(_: &Value) -> Value {
    json!({ "action": "accept", "content": { "ok": true } })
}
