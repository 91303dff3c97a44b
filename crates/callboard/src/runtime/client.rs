//! What a call knows of its client, and what it tells it along the way.

use std::sync::Arc;

use callboard_protocol::incoming::{Message, Meta, meta_in};
use callboard_protocol::{
    ClientCapabilities, Implementation, JsonObject, LogLevel, ObjectWriter, Raw, outgoing,
};

use super::call::Call;
use super::reading::unhurried;
use super::relay::Notice;
use super::reply::Reply;
use super::session::Session;
use crate::Progress;

/// Reads a `clientInfo`. Of one that is far too large, only the name and the version are kept.
pub(crate) fn introduction(json: &str) -> Option<Implementation> {
    /// Room for an icon or two.
    const LARGEST: usize = 256 << 10;
    #[derive(serde::Deserialize)]
    struct Named {
        name: String,
        #[serde(default)]
        version: String,
    }
    if json.len() <= LARGEST {
        return serde_json::from_str(json).ok();
    }
    let Named { name, version } = unhurried(json.len(), || serde_json::from_str(json)).ok()?;
    Some(Implementation { name, version, ..Default::default() })
}

impl Call {
    fn meta(&self) -> Meta<'_> {
        let message = &*self.input.message;
        match unhurried(message.len(), || Message::parse(message)) {
            Ok(Message::Request(_, request)) => request.params.meta,
            _ => Meta::default(),
        }
    }

    /// The request's `_meta`, if it has one.
    pub(crate) fn raw_meta(&self) -> Option<Raw<'_>> {
        let message = &*self.input.message;
        match self.relayed().map(|relayed| relayed.brief.meta.get()) {
            Some(json) => unhurried(json.len(), || Raw::parse(json)),
            None => unhurried(message.len(), || meta_in(message)),
        }
    }

    pub(crate) fn whole_meta(&self) -> JsonObject {
        let json = self.raw_meta().map_or("{}", Raw::get);
        unhurried(json.len(), || serde_json::from_str(json)).unwrap_or_default()
    }

    /// The session that speaks for the client, which a 2026-07-28 request never has.
    pub(crate) fn legacy_session(&self) -> Option<&Arc<Session>> {
        self.session.as_ref().filter(|_| !self.input.revision.is_modern())
    }

    pub(crate) fn capabilities(&self) -> ClientCapabilities {
        match (self.relayed(), self.legacy_session()) {
            (Some(relayed), _) => relayed.brief.capabilities,
            (_, Some(session)) => session.capabilities(),
            _ => {
                let declared = self.meta().client_capabilities.map_or("{}", Raw::get);
                ClientCapabilities::parse(declared, self.input.revision)
            }
        }
    }

    pub(crate) fn client_info(&self) -> Option<Implementation> {
        match (self.relayed(), self.legacy_session()) {
            (Some(relayed), _) => relayed.brief.client.clone(),
            (_, Some(session)) => {
                let (name, version) = session.client()?.info?;
                let (name, version) = (name.into(), version.into());
                Some(Implementation { name, version, ..Default::default() })
            }
            _ => introduction(self.meta().client_info?.get()),
        }
    }

    pub(crate) fn tell(&self, notice: Notice) {
        match notice {
            Notice::Progress(progress) => self.report(progress),
            Notice::Log(level, data) => self.log(level, data),
        }
    }

    /// Sends progress if the client asked for it. The protocol allows only increases.
    fn report(&self, mut progress: Progress) {
        if !progress.done.is_finite() {
            return;
        }
        progress.total = progress.total.filter(|total| total.is_finite());
        let mut state = self.state.lock();
        let is_further = state.progress.as_ref().is_none_or(|last| progress.done > last.done);
        if let Some(relayed) = self.relayed() {
            state.progress = Some(progress.clone());
            drop(state);
            return relayed.relay.tell(Notice::Progress(progress));
        }
        if !is_further {
            return;
        }
        // Sent under the lock, so that no progress can follow the response.
        if let Some(reply) = &state.reply
            && let Some(token) = &reply.progress_token
        {
            let write =
                |params: &mut ObjectWriter<'_>| progress.write(reply.revision, token, params);
            self.send_notice(reply, outgoing::notification(outgoing::PROGRESS, write));
        }
        state.progress = Some(progress);
    }

    fn log(&self, level: LogLevel, data: serde_json::Value) {
        if let Some(relayed) = self.relayed() {
            return relayed.relay.tell(Notice::Log(level, data));
        }
        let of_session = self.legacy_session().map(|session| session.log_level());
        if let Some(reply) = &self.state.lock().reply
            && of_session.or(reply.log_level).is_some_and(|wanted| level >= wanted)
        {
            self.send_notice(reply, outgoing::log(level, &self.entry.name, &data));
        }
    }

    fn send_notice(&self, reply: &Reply, message: Vec<u8>) {
        if !reply.exchange.outbox.send_lossy(message) {
            self.runtime.metrics.notices_dropped.increment(1);
        }
    }
}
