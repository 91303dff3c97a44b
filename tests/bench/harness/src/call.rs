//! The requests that workloads make. `verify` has the answer that each must get.

use std::time::Duration;

use serde_json::{Value, json};

const UNITS_URI: &str = "units://all";

#[derive(Clone, Copy)]
pub enum Call {
    Convert,
    ConvertBlocking,
    Echo { bytes: usize },
    Rows { count: u32 },
    Count { to: u32 },
    Sleep(Duration),
    Block(Duration),
    Isolated,
    ListTools,
    ReadUnits,
}

impl Call {
    pub fn method(self) -> &'static str {
        match self {
            Self::ListTools => "tools/list",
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
            Self::ListTools => None,
        }
    }

    pub fn params(self) -> Value {
        let tool = |arguments| json!({"name": self.name(), "arguments": arguments});
        match self {
            Self::Convert | Self::ConvertBlocking => {
                tool(json!({"value": 5, "from_unit": "mi", "to_unit": "km"}))
            }
            Self::Echo { bytes } => tool(json!({"text": sample_text(bytes)})),
            Self::Rows { count } => tool(json!({"count": count})),
            Self::Count { to } => tool(json!({"to": to, "step_ms": 0})),
            Self::Sleep(time) | Self::Block(time) => tool(json!({"ms": time.as_millis()})),
            Self::Isolated => tool(json!({"how": "ok"})),
            Self::ReadUnits => json!({"uri": UNITS_URI}),
            Self::ListTools => json!({}),
        }
    }

    pub fn progress_updates(self) -> u32 {
        match self {
            Self::Count { to } => to,
            _ => 0,
        }
    }
}

/// Exactly `bytes` of what tools tend to return: prose, code and logs, with a little non-ASCII.
/// About one byte in seventeen needs a JSON escape.
pub fn sample_text(bytes: usize) -> String {
    let mut text = String::new();
    let mut section = 0;
    while text.len() < bytes {
        section += 1;
        text += &format!(
            "## Import {section}\n\n\
             The nightly import stopped at the café's order, whose total was \"12,50 €\" where \
             the parser expects a plain number. It now retries with the shop's locale.\n\n\
             fn load(path: &Path) -> Result<Order> {{\n\
             \tlet text = fs::read_to_string(path).context(\"reading the order\")?;\n\
             \tparse(text.trim_end_matches('\\n'))\n\
             }}\n\n\
             WARN import: skipped file=\"D:\\orders\\{section}.csv\" line={line}\n\n",
            line = section * 37,
        );
    }
    text.truncate(text.floor_char_boundary(bytes));
    let padding = ".".repeat(bytes - text.len());
    text + &padding
}
