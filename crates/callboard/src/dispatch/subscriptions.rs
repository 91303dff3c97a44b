//! `subscriptions/listen`, and the URIs of its legacy counterparts.

use std::collections::BTreeMap;
use std::sync::Arc;

use callboard_protocol::incoming::Request;
use callboard_protocol::{JsonObject, RpcError, outgoing};
use futures_util::FutureExt;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::calls::check_length;
use super::parse_params;
use crate::caller::Caller;
use crate::observer::Transport;
use crate::outcome::{Refusal, RpcResult, Stop, Stoppable};
use crate::primitives::next_id;
use crate::runtime::{Extension, Feed, Runtime};
use crate::session::{
    Busy, Exchange, Interest, Listener, MOST_FOR_ONE_LISTENER, News, OutboxKind, Reply,
    SUBSCRIPTION_ID, Session, Subscription, Topic,
};
use crate::supervision::Phase;

/// Even that a resource has changed is only for those who may read it.
pub(super) fn interest_in(runtime: &Runtime, caller: &Caller, uri: &str) -> RpcResult<Interest> {
    // Otherwise only a hash of it is kept.
    if runtime.sessions.subscriptions.keeper.read().is_some() {
        check_length(uri)?;
    }
    if let Ok((entry, _)) = runtime.catalog.find_resource(uri) {
        entry.check_scopes(caller)?;
        entry
            .resource()
            .map_or(Ok(()), |it| caller.demand("subscription", &it.subscription_scopes))?;
    }
    if let Some(observe) = &*runtime.sessions.subscriptions.observer.read() {
        observe(uri);
    }
    Ok(Interest::in_resource(uri))
}

#[derive(Deserialize)]
struct Params {
    notifications: Filter,
}

/// What a client asks to hear, and the acknowledgement of it.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Filter {
    #[serde(skip_serializing_if = "is_off")]
    tools_list_changed: Option<bool>,
    #[serde(skip_serializing_if = "is_off")]
    prompts_list_changed: Option<bool>,
    #[serde(skip_serializing_if = "is_off")]
    resources_list_changed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_subscriptions: Option<Vec<String>>,
    /// What extensions may read, and then what they have accepted.
    #[serde(flatten)]
    others: JsonObject,
}

fn is_off(flag: &Option<bool>) -> bool {
    *flag != Some(true)
}

impl Filter {
    fn topics(&self, runtime: &Runtime, caller: &Caller) -> RpcResult<BTreeMap<Topic, Interest>> {
        let uris = self.resource_subscriptions.as_deref().unwrap_or_default();
        if uris.len() > MOST_FOR_ONE_LISTENER {
            let message =
                format!("One stream may subscribe to at most {MOST_FOR_ONE_LISTENER} URIs");
            return Err(RpcError::invalid_params(message));
        }
        let flags =
            [self.tools_list_changed, self.prompts_list_changed, self.resources_list_changed];
        let lists = Topic::LISTS.into_iter().zip(flags).filter(|(_, flag)| !is_off(flag));
        let resources = uris.iter().map(|uri| interest_in(runtime, caller, uri));
        let all = lists.map(|(list, _)| Ok(list.into())).chain(resources);
        all.map(|interest| interest.map(|it| (it.topic, it))).collect()
    }
}

pub(super) fn listen(runtime: &Arc<Runtime>, mut reply: Box<Reply>, request: &Request<'_>) {
    let open = || {
        let (Params { notifications: filter }, exchange) =
            (parse_params(runtime, request)?, &reply.exchange);
        if exchange.outbox.kind == OutboxKind::ResponseOnly {
            return Err(RpcError::invalid_request(
                "To listen, `Accept` must allow text/event-stream",
            ));
        }
        let topics = filter.topics(runtime, &exchange.caller)?;
        Ok((filter, topics, open_session(runtime, exchange)?))
    };
    let (mut filter, topics, session) = match open() {
        Ok(opened) => opened,
        Err(error) => return reply.error(&error),
    };
    let others = std::mem::take(&mut filter.others);
    let find = |it: &dyn Extension| it.listen(&others, request, &reply.exchange.caller);
    let feeds: Vec<_> = runtime.extensions.in_use().filter_map(find).collect();

    let _busy = Busy::new(&session);
    let listen = Arc::new(Listen { id: next_id(), session, open: Mutex::default() });
    reply.allow_cancel(Arc::downgrade(&listen) as _);
    *listen.open.lock() = Some(Open { reply, subscriptions: Vec::new(), feeds: Vec::new(), _busy });
    runtime.sessions.subscriptions.requests.insert(listen.id, listen.clone());
    let mut begin = Box::pin(async move {
        match try_join_all(feeds).await {
            Ok(feeds) => listen.begin(filter, topics, feeds),
            Err(error) => listen.close().into_iter().for_each(|reply| reply.error(&error)),
        }
    });
    // It takes effect before the next message, unless an extension has to wait.
    if begin.as_mut().now_or_never().is_none() {
        tokio::spawn(begin);
    }
}

/// On stdio the connection's session serves. Over HTTP the stream is a session of its own.
fn open_session(runtime: &Runtime, exchange: &Exchange) -> RpcResult<Arc<Session>> {
    let sessions = &runtime.sessions;
    if runtime.lifecycle.has_reached(Phase::Draining) {
        return Err(runtime.admission.refuse(Refusal::ShuttingDown));
    }
    if sessions.subscriptions.requests.len() >= runtime.settings.max_sessions {
        return Err(sessions.refuse(None));
    }
    exchange.session.clone().map_or_else(|| sessions.open(Transport::Listen, &exchange.caller), Ok)
}

struct Listen {
    id: u64,
    session: Arc<Session>,
    open: Mutex<Option<Open>>,
}

struct Open {
    reply: Box<Reply>,
    subscriptions: Vec<Subscription>,
    feeds: Vec<Box<dyn Feed>>,
    _busy: Busy,
}

impl Listen {
    /// Subscribes and acknowledges, unless the client has already left.
    fn begin(
        &self,
        mut filter: Filter,
        topics: BTreeMap<Topic, Interest>,
        feeds: Vec<Box<dyn Feed>>,
    ) {
        let (sessions, mut guard) = (&self.session.sessions, self.open.lock());
        feeds.iter().for_each(|feed| feed.acknowledge(&mut filter.others));
        let Some(open) = &mut *guard else { return };
        let (outbox, id) = (open.reply.exchange.outbox.clone(), open.reply.id.clone());
        // Changes wait on this lock, so none comes before the acknowledgement or is missed after it.
        let listener = Arc::new(Listener::Request(Mutex::new(outbox), id.clone()));
        let Listener::Request(outbox, _) = &*listener else { return };
        let outbox = outbox.lock();
        let subscribe = |interest| sessions.subscriptions.subscribe(interest, listener.clone());
        match topics.values().cloned().map(subscribe).collect() {
            Ok(subscriptions) => open.subscriptions = subscriptions,
            Err(refusal) => {
                drop(guard);
                let error = sessions.admission.refuse(refusal);
                return self.close().into_iter().for_each(|reply| reply.error(&error));
            }
        }
        let method = "notifications/subscriptions/acknowledged";
        let _ = outbox.send(outgoing::notification(method, |params| {
            params.value("notifications", &filter);
            params.object("_meta", |meta| meta.value(SUBSCRIPTION_ID, &id));
        }));
        let caller = open.reply.exchange.caller.key();
        let has_missed = |it: &&Interest| sessions.absences.has_missed(caller, it.topic);
        for Interest { topic, uri } in topics.values().filter(has_missed) {
            outbox.send_coalesced(topic.notification(uri.as_deref(), Some(&id)));
        }
        open.feeds = feeds;
        open.feeds.iter_mut().for_each(|feed| feed.start(&outbox, &id));
    }

    fn close(&self) -> Option<Box<Reply>> {
        let Open { reply, .. } = self.open.lock().take()?;
        self.session.sessions.subscriptions.requests.remove(&self.id);
        Some(reply)
    }
}

impl Stoppable for Listen {
    /// Its feeds need no noting: the next stream begins with how things stand.
    fn lapse(&self) {
        let what_it_hears = |open: &Open| {
            let interests: Vec<_> = open.subscriptions.iter().map(Subscription::interest).collect();
            (open.reply.exchange.caller.key().to_owned(), interests)
        };
        let Some((caller, interests)) = self.open.lock().as_ref().map(what_it_hears) else {
            return;
        };
        let sessions = &self.session.sessions;
        sessions.announce(|| News::Absent(caller.clone(), interests.clone()));
        sessions.absences.begin(&sessions.subscriptions, &caller, interests);
        self.stop(Stop::SessionEnded);
    }

    fn stop(&self, reason: Stop) {
        let Some(reply) = self.close() else { return };
        if reason == Stop::Cancelled {
            return reply.withhold();
        }
        let (outbox, id) = (reply.exchange.outbox.clone(), reply.id.clone());
        let meta = JsonObject::from_iter([(SUBSCRIPTION_ID.into(), serde_json::json!(id))]);
        reply.result_of_type("complete", Some(&meta), |_| {});
        if outbox.kind == OutboxKind::Connection {
            let ended = outgoing::notification("notifications/cancelled", |params| {
                params.value("requestId", &id);
                params.value("_meta", &meta);
            });
            let _ = outbox.send(ended);
        }
    }
}

impl Drop for Listen {
    fn drop(&mut self) {
        if self.session.transport == Transport::Listen {
            self.session.end(Stop::Cancelled);
        }
    }
}
