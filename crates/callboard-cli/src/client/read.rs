//! `callboard read`.

use std::io::IsTerminal;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmcp::model::ReadResourceRequestParams;
use serde_json::json;

use super::{Connection, print_json};
use crate::{Failure, terminal};

#[derive(clap::Args)]
#[command(override_usage = "callboard read [OPTIONS] <URL> <URI>\n       \
                            callboard read [OPTIONS] <URI> -- <COMMAND>...")]
pub(crate) struct Read {
    /// The server's URL, and the resource's URI
    #[arg(required = true, value_name = "WORD")]
    words: Vec<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Read {
    pub(crate) fn run(self) -> Result<(), Failure> {
        let (url, [uri]) = self.connection.split(&self.words)? else {
            return Err(Failure::usage("name one resource"));
        };
        let result = self.connection.with_client(url, async |client| {
            Ok(json!(client.read_resource(ReadResourceRequestParams::new(uri)).await?))
        })?;
        if self.connection.json {
            return Ok(print_json(&result)?);
        }
        for part in result["contents"].as_array().into_iter().flatten() {
            let Some(blob) = part["blob"].as_str() else {
                terminal::print(part["text"].as_str().unwrap_or_default())?;
                continue;
            };
            let bytes = (BASE64_STANDARD.decode(blob))
                .map_err(|error| format!("the server's base64 is malformed: {error}"))?;
            if std::io::stdout().is_terminal() {
                terminal::print(&format!(
                    "[{} bytes; redirect the output to save them]",
                    bytes.len()
                ))
            } else {
                terminal::write(&bytes)
            }?;
        }
        Ok(())
    }
}
