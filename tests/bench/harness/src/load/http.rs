//! Load over Streamable HTTP.

use std::cell::RefCell;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;

use super::Tally;
use crate::call::Call;
use crate::check::Checker;
use crate::client::Target;
use crate::http::Connection;
use crate::protocol::{Era, Ids};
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
        target: &Target,
        era: Era,
        connections: usize,
        call: Call,
        ids: Ids,
    ) -> Result<Self> {
        let mut clients = Vec::new();
        for number in 0..connections {
            let target = target.for_caller(number);
            let mut connection = target.connect().await?;
            let request = match era {
                Era::Modern => target.request(call),
                Era::Legacy => {
                    let session = target.open_session(&mut connection).await;
                    target.request_in(&session.context("opening a session")?, call)
                }
            };
            clients.push(Client { connection, request });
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
