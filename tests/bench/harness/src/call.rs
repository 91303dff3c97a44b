//! The requests that workloads make. `verify` has the answer that each must get.

use std::time::Duration;

use serde_json::{Value, json};

use crate::text::Text;

pub const UNITS_URI: &str = "units://all";

#[derive(Clone, Copy)]
pub enum Call {
    Convert,
    ConvertBlocking,
    Echo {
        text: Text,
        bytes: usize,
    },
    Rows {
        count: u32,
    },
    Count {
        to: u32,
    },
    Sleep(Duration),
    Block(Duration),
    Isolated,
    ListTools {
        count: usize,
    },
    ReadUnits,
    /// Asks to hear of changes to the units.
    Listen,
    /// Announces such a change.
    Touch,
}

impl Call {
    pub fn method(self) -> &'static str {
        match self {
            Self::ListTools { .. } => "tools/list",
            Self::Listen => "subscriptions/listen",
            Self::ReadUnits => "resources/read",
            _ => "tools/call",
        }
    }

    pub fn is_tool_call(self) -> bool {
        self.method() == "tools/call"
    }

    /// The tool or resource addressed, which the `Mcp-Name` header repeats.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Convert => Some("convert"),
            Self::ConvertBlocking => Some("convert_blocking"),
            Self::Echo { .. } => Some("echo"),
            Self::Rows { .. } => Some("rows"),
            Self::Count { .. } => Some("count"),
            Self::Sleep(_) => Some("sleep"),
            Self::Block(_) => Some("block"),
            Self::Isolated => Some("isolated"),
            Self::ReadUnits => Some(UNITS_URI),
            Self::Touch => Some("touch"),
            Self::ListTools { .. } | Self::Listen => None,
        }
    }

    pub fn params(self) -> Value {
        let tool = |arguments| json!({"name": self.name(), "arguments": arguments});
        match self {
            Self::Convert | Self::ConvertBlocking => {
                tool(json!({"value": 5, "from_unit": "mi", "to_unit": "km"}))
            }
            Self::Echo { text, bytes } => tool(json!({"text": text.sample(bytes)})),
            Self::Rows { count } => tool(json!({"count": count})),
            Self::Count { to } => tool(json!({"to": to, "step_ms": 0})),
            Self::Sleep(time) | Self::Block(time) => tool(json!({"ms": time.as_millis()})),
            Self::Isolated => tool(json!({"how": "ok"})),
            Self::ReadUnits => json!({"uri": UNITS_URI}),
            Self::ListTools { .. } => json!({}),
            Self::Listen => json!({"notifications": {"resourceSubscriptions": [UNITS_URI]}}),
            Self::Touch => tool(json!({"uri": UNITS_URI})),
        }
    }

    pub fn progress_updates(self) -> u32 {
        match self {
            Self::Count { to } => to,
            _ => 0,
        }
    }
}
