//! Why work was not started.

use std::time::Duration;

use callboard_protocol::RpcError;
use serde_json::json;

use super::label_values;

label_values! {
    pub(crate) Refusal {
        ServerFull = "server_full",
        HandlerFull = "tool_full",
        Stuck = "tool_stuck",
        Rate = "rate_limit",
        Memory = "memory",
        Sessions = "sessions",
        Subscriptions = "subscriptions",
        ShuttingDown = "shutting_down",
        TasksFull = "tasks_full",
        StoreBusy = "store_busy",
        StoreFailed = "store_failed",
        CallerFull = "caller_full",
        AuthUnavailable = "auth_unavailable",
    }
}

impl Refusal {
    /// The error that tells the client to retry after `wait`.
    pub(crate) fn to_error(self, wait: Duration) -> RpcError {
        let cause = match self {
            Self::ServerFull => "The server is overloaded",
            Self::HandlerFull => "This tool is overloaded",
            Self::Stuck => "This tool is overloaded: all of its threads are stuck",
            Self::Rate => "The rate limit is used up",
            Self::Memory => "The server is overloaded: its message buffers are full",
            Self::Sessions => "The server is overloaded: it has too many sessions",
            Self::Subscriptions => "The server has too many subscriptions",
            Self::ShuttingDown => "The server is shutting down",
            Self::TasksFull => "The server is overloaded: its queue of tasks is full",
            Self::CallerFull => "This caller has too much open at once",
            Self::AuthUnavailable => "Tokens cannot be checked for now",
            Self::StoreBusy => "The server's store is locked or out of reach",
            Self::StoreFailed => {
                "The server's store is full, unwritable or damaged; its log says which"
            }
        };
        let is_callers_own = matches!(self, Self::Rate | Self::CallerFull);
        let code = if is_callers_own { RpcError::RATE_LIMITED } else { RpcError::OVERLOADED };
        let milliseconds = wait.as_micros().div_ceil(1000).max(1) as u64;
        RpcError::new(code, format!("{cause}. Nothing was run: retry later."))
            .with_data(json!({ "reason": self.label(), "retryAfterMs": milliseconds }))
    }
}
