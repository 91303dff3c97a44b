//! `subscriptions/listen`, and the URIs of its legacy counterparts.

use std::collections::BTreeMap;
use std::sync::Arc;

use callboard_protocol::incoming::Request;
use callboard_protocol::{Capability, JsonObject, RpcError, outgoing};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::replicas::Letter;
use crate::runtime::admission::Refusal;
use crate::runtime::caller::Caller;
use crate::runtime::ending::Stop;
use crate::runtime::listeners::{
    Interest, Listener, MOST_FOR_ONE_LISTENER, SUBSCRIPTION_ID, Subscription, Topic,
};
use crate::runtime::outbox::{Span, Stoppable};
use crate::runtime::reply::Reply;
use crate::runtime::session::{Session, Transport};
use crate::runtime::session_actor::Busy;
use crate::runtime::{Phase, Runtime, next_id};
use crate::tasks::Following;
use crate::tasks::submit::are_declared;

/// Even that a resource has changed is only for those who may read it.
pub(super) fn interest_in(
    runtime: &Runtime,
    caller: &Caller,
    uri: &str,
) -> Result<Interest, RpcError> {
    // Otherwise only a hash of it is kept.
    if runtime.listeners.keeper.read().is_some() {
        super::calls::check_length(uri)?;
    }
    if let Ok((entry, _)) = super::calls::find_resource(runtime, uri) {
        caller.check_scopes(&entry)?;
        entry
            .resource()
            .map_or(Ok(()), |it| caller.demand("subscription", &it.subscription_scopes))?;
    }
    if let Some(observe) = &*runtime.listeners.observer.read() {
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
    #[serde(skip_serializing_if = "Option::is_none")]
    task_ids: Option<Vec<String>>,
}

fn is_off(flag: &Option<bool>) -> bool {
    *flag != Some(true)
}

impl Filter {
    fn topics(
        &self,
        runtime: &Runtime,
        caller: &Caller,
    ) -> Result<BTreeMap<Topic, Interest>, RpcError> {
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

pub(super) fn listen(runtime: &Arc<Runtime>, mut reply: Reply, request: &Request<'_>) {
    let opened =
        super::parse_params(runtime, request).and_then(|Params { notifications: mut filter }| {
            if reply.exchange.outbox.span == Span::ResponseOnly {
                return Err(RpcError::invalid_request(
                    "To listen, `Accept` must allow text/event-stream",
                ));
            }
            filter.task_ids.take_if(|_| !runtime.tasks.are_offered());
            if filter.task_ids.is_some() && !are_declared(request, reply.revision) {
                return Err(RpcError::missing_capabilities(&[Capability::Tasks]));
            }
            let topics = filter.topics(runtime, &reply.exchange.caller)?;
            let session =
                open_session(runtime, &reply).map_err(|refusal| runtime.refuse(refusal))?;
            Ok((filter, topics, session))
        });
    let (mut filter, topics, session) = match opened {
        Ok(opened) => opened,
        Err(error) => return reply.error(&error),
    };
    let busy = Busy::new(&session, runtime);
    let listen = Arc::new(Listen {
        id: next_id(),
        runtime: runtime.clone(),
        session,
        open: Mutex::default(),
    });
    reply.allow_cancel(Arc::downgrade(&listen) as _);
    let caller = reply.exchange.caller.clone();
    let following = Following::default();
    *listen.open.lock() = Some(Open { reply, subscriptions: Vec::new(), following, _busy: busy });
    runtime.listeners.requests.insert(listen.id, listen.clone());

    let Some(ids) = filter.task_ids.take() else { return listen.begin(&filter, topics, None) };
    tokio::spawn(async move {
        match Following::find(&listen.runtime, &ids, &caller).await {
            Ok(following) => {
                filter.task_ids = Some(following.ids());
                listen.begin(&filter, topics, Some(following));
            }
            Err(error) => listen.close().into_iter().for_each(|reply| reply.error(&error)),
        }
    });
}

/// On stdio the connection's session serves. Over HTTP the stream is a session of its own.
fn open_session(runtime: &Arc<Runtime>, reply: &Reply) -> Result<Arc<Session>, Refusal> {
    if runtime.has_reached(Phase::Draining) {
        return Err(Refusal::ShuttingDown);
    }
    if runtime.listeners.requests.len() >= runtime.settings.max_sessions {
        return Err(Refusal::Sessions);
    }
    reply
        .exchange
        .session
        .clone()
        .map_or_else(|| runtime.open_session(Transport::Listen, &reply.exchange.caller), Ok)
}

struct Listen {
    id: u64,
    runtime: Arc<Runtime>,
    session: Arc<Session>,
    open: Mutex<Option<Open>>,
}

struct Open {
    reply: Reply,
    subscriptions: Vec<Subscription>,
    following: Following,
    _busy: Busy,
}

impl Listen {
    /// Subscribes and acknowledges, unless the client has already left.
    fn begin(
        &self,
        filter: &Filter,
        topics: BTreeMap<Topic, Interest>,
        following: Option<Following>,
    ) {
        let (runtime, mut guard) = (&self.runtime, self.open.lock());
        let Some(open) = &mut *guard else { return };
        let (outbox, id) = (open.reply.exchange.outbox.clone(), open.reply.id.clone());
        // Changes wait on this lock, so none comes before the acknowledgement or is missed after it.
        let listener = Arc::new(Listener::Request(Mutex::new(outbox), id.clone()));
        let Listener::Request(outbox, _) = &*listener else { return };
        let outbox = outbox.lock();
        let subscribe = |interest| runtime.listeners.subscribe(interest, listener.clone());
        match topics.values().cloned().map(subscribe).collect() {
            Ok(subscriptions) => open.subscriptions = subscriptions,
            Err(refusal) => {
                drop(guard);
                return self.close().into_iter().for_each(|it| it.error(&runtime.refuse(refusal)));
            }
        }
        let _ = outbox.send(outgoing::notification(
            "notifications/subscriptions/acknowledged",
            |params| {
                params.value("notifications", filter);
                params.object("_meta", |meta| meta.value(SUBSCRIPTION_ID, &id));
            },
        ));
        let has_missed = |it: &&Interest| {
            runtime.absences.has_missed(open.reply.exchange.caller.key(), it.topic)
        };
        for Interest { topic, uri } in topics.values().filter(has_missed) {
            outbox.send_coalesced(topic.notification(uri.as_deref(), Some(&id)));
        }
        open.following = following.unwrap_or_default();
        open.following.start(runtime, &outbox, &id);
    }

    fn close(&self) -> Option<Reply> {
        let Open { reply, .. } = self.open.lock().take()?;
        self.runtime.listeners.requests.remove(&self.id);
        Some(reply)
    }
}

impl Stoppable for Listen {
    /// Its tasks need no noting: the next stream begins with each as it stands.
    fn lapse(&self) {
        let what_it_hears = |open: &Open| {
            let interests: Vec<_> = open.subscriptions.iter().map(Subscription::interest).collect();
            (open.reply.exchange.caller.key().to_owned(), interests)
        };
        let Some((caller, interests)) = self.open.lock().as_ref().map(what_it_hears) else {
            return;
        };
        self.runtime.announce(|| Letter::Absent(caller.clone(), interests.clone()));
        self.runtime.absences.begin(&self.runtime.listeners, &caller, interests);
        self.stop(Stop::SessionEnded);
    }

    fn stop(&self, reason: Stop) {
        let Some(reply) = self.close() else { return };
        if reason == Stop::Cancelled {
            return reply.withhold();
        }
        let (outbox, id) = (reply.exchange.outbox.clone(), reply.id.clone());
        let meta = JsonObject::from_iter([(SUBSCRIPTION_ID.into(), serde_json::json!(id))]);
        reply.result_of_type(&self.runtime, "complete", Some(&meta), |_| {});
        if outbox.span == Span::Connection {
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
            self.runtime.end_session(&self.session, Stop::Cancelled);
        }
    }
}
