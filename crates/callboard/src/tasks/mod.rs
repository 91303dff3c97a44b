//! Tools that outlive their client and their server.
//!
//! The call that a client makes only [`submit`]s a task to the store. Each [`attempt`] to run it
//! is an Execution of its own, under the router, started at once or by the [`scheduler`]. The
//! store is the truth: every answer about a task is read from it, and any process can give it.

mod adoption;
mod answers;
mod attempt;
mod blame;
mod cancel;
mod handles;
mod keys;
mod ledger;
mod methods;
mod operator;
mod policy;
mod push;
mod queue;
mod recovery;
mod scheduler;
mod sequels;
mod skipping;
mod sleepers;
mod submit;
mod task;
mod wait;
mod watch;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use callboard_protocol::incoming::Request;
use callboard_protocol::{Capability, ClientCapabilities, JsonObject, Revision, ToolDefinition};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use crate::admission::{Lane, PermitPool, WaitingRoom};
use crate::caller::Caller;
use crate::recorder::{Recorder, Scrape};
use crate::runtime::{
    AdminRequest, AdminResponse, Audience, Claim, Entry, Extension, FindFeed, Operation, Runtime,
    Tool, ToolOptions,
};
use crate::settings::Settings;
use crate::storage::Mail;
use crate::supervision::run_in_background;
use answers::Letter;
use handles::time_to_wait;
use ledger::Ledger;
use methods::Method;
use policy::Policy;
use push::Following;
use queue::Queue;
use submit::Form;

/// This process's part in running tasks.
pub(crate) struct Tasks {
    ledger: Arc<Ledger>,
    settings: Arc<Settings>,
    recorder: Recorder,
    running: PermitPool,
    waiting_room: WaitingRoom,
    /// The one permit for a task on trial.
    trials: PermitPool,
    queue: Queue,
    /// The handler of the `tasks/*` methods in each lane.
    methods: [Arc<Entry>; Lane::ALL.len()],
    /// The shortest wait for which a run ends. In a test it is none, so that time can be skipped.
    parks_after: Duration,
    /// Whether a write that failed may still have made this process a task's owner.
    is_unsure: AtomicBool,
}

impl Tasks {
    pub(crate) fn new(
        mail: Arc<Mail>,
        settings: Arc<Settings>,
        recorder: Recorder,
        is_test: bool,
    ) -> Arc<Self> {
        Arc::new(Self {
            ledger: Ledger::new(mail, settings.task_ttl),
            running: PermitPool::new(settings.max_tasks),
            waiting_room: WaitingRoom::new(&settings),
            trials: PermitPool::new(1),
            queue: Queue::default(),
            methods: Lane::ALL.map(|lane| Entry::for_methods("tasks", lane)),
            parks_after: if is_test { Duration::ZERO } else { sleepers::PARKS_AFTER },
            is_unsure: AtomicBool::new(false),
            settings,
            recorder,
        })
    }

    /// What a run that starts now is to take for [`parks_after`](Self::parks_after).
    async fn parking(&self) -> crate::storage::StoreResult<Option<Duration>> {
        Ok(self.ledger.are_replicas_current().await?.then_some(self.parks_after))
    }

    fn note_unsure(&self) {
        self.is_unsure.store(true, Relaxed);
    }
}

/// Whether a request declares the tasks extension.
fn are_declared(request: &Request<'_>, revision: Revision) -> bool {
    (request.params.meta.client_capabilities)
        .is_some_and(|json| ClientCapabilities::parse(json.get(), revision).has(Capability::Tasks))
}

impl Extension for Arc<Tasks> {
    fn is_on_demand(&self) -> bool {
        true
    }

    fn prepare(&self, tool: &mut Tool) -> Result<bool, String> {
        let Some(policy) = Policy::take_from(tool, &self.settings, &self.recorder)? else {
            return Ok(false);
        };
        self.ledger.policies.insert(tool.body.definition.name.clone(), Arc::downgrade(&policy));
        tool.common.attachments.add(policy);
        Ok(true)
    }

    fn tools(&self) -> Vec<Tool> {
        handles::tools(&self.ledger, &self.settings)
    }

    fn start(&self, runtime: &Arc<Runtime>) {
        let ledger = self.ledger.clone();
        ledger.storage.note_used();
        self.ledger.mail.on(move |Letter::TaskAnswers { task, answers }| {
            ledger.attempt(&task).map(|it| tokio::spawn(async move { it.answer(answers).await }));
        });
        let state = (self.clone(), runtime.clone());
        run_in_background(&runtime.supervisor, "the task scheduler", state, scheduler::run);
    }

    fn describe(&self, capabilities: &mut Value, revision: Revision, caller: &Caller) {
        if revision.is_modern() {
            capabilities["extensions"][callboard_protocol::tasks::EXTENSION] = json!({});
        } else if revision.has_core_tasks() {
            capabilities["tasks"] =
                json!({ "requests": { "tools": { "call": {} } }, "cancel": {} });
            caller.may_list().then(|| capabilities["tasks"]["list"] = json!({}));
        }
    }

    fn is_declared(&self, request: &Request<'_>, revision: Revision) -> Option<bool> {
        Some(are_declared(request, revision))
    }

    fn present(&self, tool: &ToolOptions, shown: &mut ToolDefinition, to: Audience) -> bool {
        if tool.is_task {
            // A handle does not fit the schema, and is a success.
            shown.output_schema.take_if(|_| !to.has_declared && !tool.is_task_required);
            let support = if tool.is_task_required { "required" } else { "optional" };
            shown.execution =
                to.revision.has_core_tasks().then(|| json!({ "taskSupport": support }));
        }
        !(to.has_declared && handles::NAMES.contains(&&*shown.name))
    }

    fn intercept(
        &self,
        tool: &Entry,
        request: &Request<'_>,
        revision: Revision,
    ) -> Claim<Duration> {
        Ok(Form::of(tool, request, revision)?.map(|form| {
            let tasks = self.clone();
            let operation: Operation =
                Box::new(move |call| Box::pin(submit::submit(tasks.clone(), call, form)));
            (operation, time_to_wait(&self.settings))
        }))
    }

    fn method(&self, request: &Request<'_>, revision: Revision, by: &Caller) -> Claim<Arc<Entry>> {
        Ok(Method::parse(request, revision, by)?.map(|method| {
            let entry = self.methods[method.lane() as usize].clone();
            let (method, ledger) = (Arc::new(method), self.ledger.clone());
            let perform: Operation =
                Box::new(move |call| Box::pin(method.clone().perform(ledger.clone(), call)));
            (perform, entry)
        }))
    }

    fn listen(&self, filter: &JsonObject, request: &Request<'_>, by: &Caller) -> Option<FindFeed> {
        let ids = filter.get("taskIds").filter(|ids| !ids.is_null())?.clone();
        let is_declared = are_declared(request, Revision::MODERN);
        Some(Box::pin(Following::find(self.ledger.clone(), ids, is_declared, by.clone())))
    }

    fn administer(&self, request: &AdminRequest<'_>) -> Option<BoxFuture<'static, AdminResponse>> {
        operator::route(&self.ledger, request)
    }

    fn sample(&self, runtime: &Runtime, scrape: &mut Scrape) {
        let Settings { max_tasks, max_queued_tasks, .. } = *self.settings;
        for (state, most) in [("running", max_tasks), ("queued", max_queued_tasks)] {
            scrape.gauge("callboard_tasks_limit", "The most tasks.", &[("state", state)], most);
        }
        for entry in &runtime.catalog.tools.listing().entries {
            let (Some(policy), tool) = (Policy::of(entry), &*entry.info.name) else { continue };
            let help = "For how long the oldest queued task has been due.";
            let oldest = self.queue.longest_wait(tool).as_secs_f64();
            scrape.gauge("callboard_tasks_oldest_queued_seconds", help, &[("tool", tool)], oldest);
            let counts = [
                policy.running.taken(),
                self.queue.of_tool(tool),
                self.ledger.sleepers.of_tool(tool),
            ];
            for (state, count) in ["running", "queued", "waiting"].into_iter().zip(counts) {
                let help = "Tasks running here, and queued or waiting in the whole deployment.";
                scrape.gauge("callboard_tasks", help, &[("tool", tool), ("state", state)], count);
            }
        }
        scrape.gauge("callboard_calls", "", &[("state", "asking")], self.waiting_room.len());
        scrape.tables(&self.ledger.tables());
    }

    fn is_idle(&self) -> bool {
        self.ledger.is_idle()
    }
}
