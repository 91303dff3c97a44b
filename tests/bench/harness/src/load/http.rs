//! Load over Streamable HTTP.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;

use super::Tally;
use crate::call::Call;
use crate::check::Checker;
use crate::http::Connection;
use crate::protocol::{self, Era, FIRST_ID, Ids};
use crate::template::Template;

pub struct HttpLoad {
    clients: Vec<Client>,
    ids: Ids,
    checker: Checker,
}

struct Client {
    connection: Connection,
    request: Template,
}

impl HttpLoad {
    pub async fn open(
        address: SocketAddr,
        era: Era,
        connections: usize,
        call: Call,
        ids: Ids,
    ) -> Result<Self> {
        let body = protocol::request(call, era);
        let mut clients = Vec::new();
        for _ in 0..connections {
            let mut connection = Connection::open(address).await?;
            let headers = match era {
                Era::Modern => modern_headers(call),
                Era::Legacy => {
                    open_session(&mut connection, address).await.context("opening a session")?
                }
            };
            clients.push(Client {
                connection,
                request: Template::new(post(address, &headers, &body), FIRST_ID),
            });
        }
        Ok(Self { clients, ids, checker: Checker::new(call) })
    }

    pub async fn run(&mut self, until: Instant) -> Result<Tally> {
        let tally = RefCell::new(Tally::new()?);
        let keep_calling = async |client: &mut Client| {
            let mut request = Vec::new();
            loop {
                let id = self.ids.next();
                request.clear();
                client.request.write(id, &mut request);
                let sent = Instant::now();
                let reply = client.connection.exchange(&request).await?.payload;
                let received = Instant::now();
                ensure!(self.checker.check(reply)? == id, "a reply had the wrong id");
                tally.borrow_mut().record(received - sent, reply)?;
                if received >= until {
                    return Ok(());
                }
            }
        };
        // All the clients share one task, whose budget tokio would otherwise keep cutting off.
        let clients = try_join_all(self.clients.iter_mut().map(keep_calling));
        tokio::task::unconstrained(clients).await?;
        Ok(tally.into_inner())
    }
}

fn modern_headers(call: Call) -> String {
    let mut headers = version_header(Era::Modern) + &header("Mcp-Method", call.method());
    headers.extend(call.name().map(|name| header("Mcp-Name", name)));
    headers
}

/// Shakes hands, and returns the headers for requests in the new session.
async fn open_session(connection: &mut Connection, address: SocketAddr) -> Result<String> {
    let initialize = post(address, "", &protocol::initialize());
    let response = connection.exchange(&initialize).await?;
    let session_id = response.session_id.context("no session id")?;
    let headers = version_header(Era::Legacy) + &header("Mcp-Session-Id", &session_id);
    let initialized = post(address, &headers, &protocol::initialized());
    connection.exchange(&initialized).await?;
    Ok(headers)
}

fn version_header(era: Era) -> String {
    header("MCP-Protocol-Version", era.version())
}

fn header(name: &str, value: &str) -> String {
    format!("{name}: {value}\r\n")
}

fn post(address: SocketAddr, headers: &str, body: &str) -> Vec<u8> {
    format!(
        "POST /mcp HTTP/1.1\r\n\
         Host: {address}\r\n\
         Accept: application/json, text/event-stream\r\n\
         Content-Type: application/json\r\n\
         Content-Length: {length}\r\n\
         {headers}\r\n\
         {body}",
        length = body.len(),
    )
    .into_bytes()
}
