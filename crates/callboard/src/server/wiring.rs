//! The one place that knows every part, and gives each what it needs.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::builder::Contents;
use super::{ServeError, Server};
use crate::admission::Admission;
use crate::auth::Auth;
use crate::isolation::{Isolation, ProcessRole};
use crate::observer::Observers;
use crate::paging::Paging;
use crate::replicas::Replicas;
use crate::runtime::{Extension, Extensions, Runtime, WaitingCalls};
use crate::session::{Peers, Responder, Sessions};
use crate::storage::{Mail, Storage, StoredSessions};
use crate::supervision::{Pool, Processes, Supervisor, Watchdog, run_in_background};
use crate::tasks::Tasks;
use crate::telemetry::{BuiltIn, Failures, Meters, Telemetry};
use crate::transport::{HttpParts, Replays};

/// How soon a stream that no one resumed is dropped, and crowded sessions make room.
const UPKEEP_EVERY: Duration = Duration::from_millis(500);
const EXPIRE_SESSIONS_EVERY: Duration = Duration::from_secs(60);

/// The core, and the services that the edges or the start and the shutdown use directly.
pub(super) struct Wired {
    pub(super) runtime: Arc<Runtime>,
    pub(super) storage: Arc<Storage>,
    pub(super) http: HttpParts,
    pub(super) telemetry: Telemetry,
    pub(super) tasks: Arc<Tasks>,
}

pub(super) fn wire(server: Server, role: ProcessRole) -> Result<(Wired, Contents), ServeError> {
    let Server {
        implementation,
        catalog,
        settings,
        contents,
        token_counter,
        verifier,
        recorder,
        rig,
    } = server;
    settings.check().map_err(ServeError::Setting)?;
    let (settings, catalog) = (Arc::new(settings), Arc::new(catalog));
    let uplink = if let ProcessRole::Worker(uplink) = &role { Some(uplink.clone()) } else { None };
    let is_worker = uplink.is_some();
    let auth = (!is_worker).then(|| Auth::new(&settings, verifier));
    let auth = auth.transpose().map_err(ServeError::Setting)?.flatten();

    let meters = Arc::new(Meters::new(recorder.clone(), token_counter.filter(|_| !is_worker))?);
    let failures = Arc::<Failures>::default();
    let observers = Observers(match uplink.clone() {
        Some(uplink) => Arc::new([uplink]),
        None => Arc::new([Arc::new(BuiltIn(meters.clone(), failures.clone()))]),
    });

    let supervisor = Supervisor::start(observers.clone())?;
    let replays = Arc::<Replays>::default();
    let gives_way = replays.clone();
    let admission = Admission::new(&settings, &supervisor, move |limit| gives_way.give_way(limit));
    let connect = |database| if let Some(rig) = &rig { rig.connect(database) } else { database };
    let storage = Storage::new(&implementation.name, &settings, admission.clone(), connect);
    let storage =
        storage.inspect_err(|_| supervisor.router().kill()).map_err(ServeError::Setting)?;
    let mail = Mail::new(storage.clone());
    let stored = StoredSessions::new(storage.clone(), settings.clone());
    let replicas = (storage.is_shared())
        .then(|| Replicas::new(mail.clone(), (&supervisor, &admission), settings.max_buffered));
    let peers = uplink.map(|it| it as Arc<dyn Peers>).or(replicas.clone().map(|it| it as _));
    let processes = Processes::new(settings.cancel_grace, observers.clone());
    let (watchdog, started) = (Watchdog::new(observers.clone()), SystemTime::now());
    let telemetry = Telemetry { meters, failures, watchdog, started };

    let tasks = Tasks::new(mail.clone(), settings.clone(), recorder, rig.is_some());

    // They prepare each tool in this order.
    let mut extensions: Vec<Box<dyn Extension>> =
        vec![Box::new(Isolation::new(role, supervisor.clone(), processes.clone()))];
    if !is_worker {
        extensions.extend([
            Box::new(telemetry.clone()) as Box<dyn Extension>,
            Box::new(tasks.clone()),
            Box::new(Paging::new(storage.clone(), settings.clone())),
            Box::new(storage.clone()),
            Box::new(stored.clone()),
            Box::new(mail),
            Box::new(replays.clone()),
        ]);
        extensions.extend(replicas.clone().map(|it| Box::new(it) as _));
        extensions.extend(auth.clone().map(|it| Box::new(it) as _));
        let catalog = catalog.clone();
        let find = move |id| catalog.all().iter().map(|it| it.info.clone()).find(|it| it.id == id);
        telemetry.watchdog.start(&supervisor, Arc::new(find));
    }

    let runtime = Arc::new(Runtime {
        lifecycle: supervisor.lifecycle.clone(),
        pool: Pool::start(&supervisor, settings.max_threads),
        sessions: Sessions::new(&settings, (&supervisor, &admission), stored.clone(), peers),
        responder: Arc::new(Responder::new(implementation, admission.clone(), observers.clone())),
        extensions: Extensions::new(extensions),
        calls: WaitingCalls::default(),
        clock: rig.map(|rig| rig.clock).unwrap_or_default(),
        settings,
        observers,
        supervisor,
        processes,
        admission,
        catalog,
    });
    runtime.extensions.in_use().for_each(|extension| extension.start(&runtime));
    let upkept = (runtime.clone(), replays.clone());
    run_in_background(&runtime.supervisor, "upkeep", upkept, keep_house);
    let http = HttpParts { auth, stored, replays, replicas };
    Ok((Wired { runtime, storage, http, telemetry, tasks }, contents))
}

async fn keep_house((runtime, replays): (Arc<Runtime>, Arc<Replays>)) {
    let expire_every = (runtime.settings.session_idle / 2).min(EXPIRE_SESSIONS_EVERY);
    let mut since_expiry = Duration::ZERO;
    loop {
        tokio::time::sleep(UPKEEP_EVERY).await;
        replays.expire();
        runtime.sessions.unload().await;
        since_expiry += UPKEEP_EVERY;
        if since_expiry >= expire_every {
            since_expiry = Duration::ZERO;
            runtime.sessions.expire().await;
            runtime.admission.quotas.sweep(expire_every);
        }
    }
}
