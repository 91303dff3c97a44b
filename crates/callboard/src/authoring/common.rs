//! What tools, resources and prompts have in common, and turning that into a registry entry.

use std::sync::Arc;
use std::time::Duration;

use callboard_protocol::{Capability, Icon, JsonObject};

use super::error::DefinitionError;
use super::signature::Input;
use crate::Rate;
use crate::auth::claims::check_scope;
use crate::runtime::admission::{Gate, Lane};
use crate::runtime::entry::{Body, Entry};
use crate::runtime::scope::Scope;
use crate::runtime::{Runtime, next_id};
use callboard_schema::Conversion;

/// Enough for blocking I/O to overlap well, and little to lose when every one of them hangs.
pub(super) const THREADS_FOR_ONE_HANDLER: usize = 64;
/// Takes a burst without refusing, and leaves most of the server's queue to other handlers.
const QUEUE_FOR_ONE_HANDLER: usize = 1024;

/// Where a handler's body runs.
#[doc(hidden)]
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Executor {
    #[default]
    EventLoop,
    ThreadPool,
}

/// Nothing implements it. With a second impl to try, rustc reports a function that lacks its
/// attribute in our words, and not as having the wrong number of arguments.
#[doc(hidden)]
pub trait Unmarked {
    fn never(self) -> !;
}

#[derive(Default)]
pub(super) struct Common {
    pub(super) name: String,
    pub(super) title: Option<String>,
    pub(super) description: Option<String>,
    pub(super) icons: Option<Vec<Icon>>,
    pub(super) meta: Option<JsonObject>,
    pub(super) timeout: Option<Duration>,
    pub(super) max_concurrency: Option<usize>,
    pub(super) max_queue: Option<usize>,
    pub(super) rate_limit: Option<Rate>,
    pub(super) requires: Vec<Capability>,
    pub(super) scopes: Vec<String>,
    pub(super) executor: Executor,
    pub(super) lane: Lane,
    pub(super) input: Input,
}

impl Common {
    pub(super) fn new(name: impl Into<String>, executor: Executor, input: Input) -> Self {
        Self { name: name.into(), executor, input, ..Self::default() }
    }

    /// Checks the definition and builds its entry, with the body that `build` makes.
    pub(super) fn register(
        mut self,
        kind: &'static str,
        (runtime, scope): (&Runtime, &Arc<Scope>),
        build: impl FnOnce(&mut Self) -> Result<Body, String>,
    ) -> Result<Entry, DefinitionError> {
        self.name.insert_str(0, &scope.prefix);
        let has_own_limit = self.max_concurrency.is_some();
        let body = (self.check(scope).and_then(|()| build(&mut self)))
            .map_err(|reason| DefinitionError { kind, name: self.name.clone(), reason })?;
        let settings = &runtime.settings;
        let max_concurrency = self.max_concurrency.unwrap_or(match self.executor {
            Executor::EventLoop => settings.most_for_one_handler(),
            Executor::ThreadPool => THREADS_FOR_ONE_HANDLER,
        });
        // A prompt's and a template's arguments are always strings, so they are always converted.
        let is_strict = settings.strict_arguments && matches!(body, Body::Tool(_));
        Ok(Entry {
            id: next_id(),
            name: self.name,
            gate: match self.lane {
                Lane::Work => {
                    let max_queue = self.max_queue.unwrap_or(QUEUE_FOR_ONE_HANDLER);
                    Gate::new(max_concurrency, max_queue, self.rate_limit)
                }
                lane => lane.gate(),
            },
            lane: self.lane,
            keeps_place: has_own_limit,
            timeout: self.timeout.unwrap_or(settings.timeout),
            requires: self.requires,
            scopes: self.scopes,
            rules: self.input.rules,
            conversion: if is_strict { Conversion::Strict } else { Conversion::Lossless },
            completers: self.input.completers,
            scope: scope.clone(),
            states: self.input.states.into_iter().map(|(kind, _)| kind).collect(),
            stuck: 0.into(),
            body,
        })
    }

    fn check(&self, scope: &Scope) -> Result<(), String> {
        if !self.input.mistakes.is_empty() {
            return Err(self.input.mistakes.join("; "));
        }
        if let Some((_, name)) = self.input.states.iter().find(|(kind, _)| !scope.declares(*kind)) {
            return Err(format!(
                "it takes State<{name}>, which no `.state()` or `.lifespan()` of the server provides"
            ));
        }
        self.scopes.iter().try_for_each(|scope| check_scope(scope))?;
        if self.max_concurrency == Some(0) {
            return Err("`max_concurrency` must be at least 1".into());
        }
        if self.name.is_empty() || self.name.contains(char::is_control) {
            return Err("a name must not be empty or have control characters".into());
        }
        Ok(())
    }
}

/// The builder methods that all three kinds of handler have.
macro_rules! common_options {
    () => {
        /// Sets the name. The attribute's default is the function's.
        #[must_use]
        pub fn name(mut self, name: impl Into<String>) -> Self {
            self.common.name = name.into();
            self
        }

        /// Sets the name that hosts show to people.
        #[must_use]
        pub fn title(mut self, title: impl Into<String>) -> Self {
            self.common.title = Some(title.into());
            self
        }

        /// Sets the description. The attribute's default is the doc comment.
        #[must_use]
        pub fn description(mut self, description: impl Into<String>) -> Self {
            self.common.description = Some(description.into());
            self
        }

        /// Adds an icon, from an `https:` or `data:` URI or an [`Icon`](crate::Icon).
        #[must_use]
        pub fn icon(mut self, icon: impl Into<$crate::Icon>) -> Self {
            self.common.icons.get_or_insert_default().push(icon.into());
            self
        }

        /// Sets the definition's `_meta`, which must be a JSON object.
        #[must_use]
        pub fn meta(mut self, meta: serde_json::Value) -> Self {
            match meta {
                serde_json::Value::Object(meta) => self.common.meta = Some(meta),
                _ => self.common.input.mistakes.push("`meta` must be a JSON object".into()),
            }
            self
        }

        /// Sets how long a call may take, queueing included. The default is the server's.
        #[must_use]
        pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
            self.common.timeout = Some(timeout);
            self
        }

        /// Sets how many calls may run at once.
        #[must_use]
        pub fn max_concurrency(mut self, calls: usize) -> Self {
            self.common.max_concurrency = Some(calls);
            self
        }

        /// Sets how many calls may wait for their turn. More are refused.
        #[must_use]
        pub fn max_queue(mut self, calls: usize) -> Self {
            self.common.max_queue = Some(calls);
            self
        }

        /// Refuses calls beyond this rate.
        #[must_use]
        pub fn rate_limit(mut self, rate: $crate::Rate) -> Self {
            self.common.rate_limit = Some(rate);
            self
        }

        /// Refuses a caller over HTTP whose token lacks this scope. It may be given several times.
        #[must_use]
        pub fn scope(mut self, scope: impl Into<String>) -> Self {
            self.common.scopes.push(scope.into());
            self
        }

        /// Refuses a client without these capabilities before the handler runs.
        #[must_use]
        pub fn requires(mut self, needed: impl IntoIterator<Item = $crate::Capability>) -> Self {
            self.common.requires.extend(needed);
            self
        }
    };
}
pub(super) use common_options;

/// The builder method of the handlers whose arguments a user types.
macro_rules! completion_option {
    () => {
        /// Suggests values for every argument that has no `#[arg(complete)]` of its own.
        #[must_use]
        pub fn complete<F, Suggesting>(mut self, suggest: F) -> Self
        where
            F: Fn($crate::Context, $crate::CompletionRequest) -> Suggesting + Send + Sync + 'static,
            Suggesting: Future<Output = Result<Vec<String>, $crate::HandlerError>> + Send + 'static,
        {
            self.common.input.completers.push((
                $crate::runtime::entry::ANY_ARGUMENT.into(),
                Box::new(move |context, typed| Box::pin(suggest(context, typed))),
            ));
            self
        }
    };
}
pub(super) use completion_option;
