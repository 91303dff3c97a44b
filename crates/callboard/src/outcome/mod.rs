//! The ways in which a call ends. Each comes down to one [`Outcome`].

mod error;
mod refusal;

use serde::{Deserialize, Serialize};

pub use error::{DefinitionError, HandlerError, PromptError, ResourceError, ToolError};
pub(crate) use error::{Failure, HandlerResult, Pending, Retry, RpcResult, with_causes};
pub(crate) use refusal::Refusal;

/// Declares an enum whose variants are the values of a metric's label.
macro_rules! label_values {
    ($(#[$doc:meta])* $visibility:vis $name:ident {
        $($(#[$each:meta])* $variant:ident = $label:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name {
            $($(#[$each])* $variant,)*
        }

        impl $name {
            pub(crate) const LABELS: [&'static str; [$($label),*].len()] = [$($label),*];

            /// Its name in the metrics.
            #[allow(dead_code, reason = "some are only counted")]
            $visibility fn label(self) -> &'static str {
                Self::LABELS[self as usize]
            }
        }
    };
}
pub(crate) use label_values;

label_values! {
    /// How a call ended, as it is counted.
    pub(crate) Outcome {
        Ok = "ok",
        ToolError = "tool_error",
        InvalidArguments = "invalid_arguments",
        InputRequired = "input_required",
        Crash = "crash",
        Timeout = "timeout",
        Cancelled = "cancelled",
        Overloaded = "overloaded",
        Denied = "denied",
    }
}

/// Why a call was told to stop.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stop {
    /// The client cancelled or went away, and expects no response.
    Cancelled = 1,
    TimedOut,
    ShuttingDown,
    SessionEnded,
    /// A task has said nothing for too long.
    Stalled,
    ByOperator,
    /// It was waiting for an answer, and the waiting room was full.
    Displaced,
    /// Its task only waits, and another run will go on with it.
    Parked,
}

impl Stop {
    pub(crate) fn from_level(level: u8) -> Option<Self> {
        use Stop::*;
        let all = [Cancelled, TimedOut, ShuttingDown, SessionEnded, Stalled, ByOperator, Displaced];
        all.into_iter().chain([Parked]).find(|stop| *stop as u8 == level)
    }
}

/// Work that ends when its client asks, or goes away.
pub(crate) trait Stoppable: Send + Sync {
    fn stop(&self, reason: Stop);

    /// Its caller's token is no longer good. What only watches should end.
    fn lapse(&self) {}
}
