//! The builder methods that tools, resources and prompts have in common.

/// The builder methods that all three kinds of handler have.
macro_rules! common_options {
    () => {
        $crate::primitives::builder_methods! { self;
            /// Sets the name. The attribute's default is the function's.
            name(name: impl Into<String>) => self.body.definition.name = name.into();
            /// Sets the name that hosts show to people.
            title(title: impl Into<String>) => self.body.definition.title = Some(title.into());
            /// Sets the description. The attribute's default is the doc comment.
            description(description: impl Into<String>) =>
                self.body.definition.description = Some(description.into());
            /// Adds an icon, from an `https:` or `data:` URI or an [`Icon`](crate::Icon).
            icon(icon: impl Into<$crate::Icon>) =>
                self.body.definition.icons.get_or_insert_default().push(icon.into());
            /// Sets how long a call may take, queueing included. The default is the server's.
            timeout(timeout: std::time::Duration) => self.common.timeout = Some(timeout);
            /// Sets how many calls may run at once.
            max_concurrency(calls: usize) => self.common.max_concurrency = Some(calls);
            /// Sets how many calls may wait for their turn. More are refused.
            max_queue(calls: usize) => self.common.max_queue = Some(calls);
            /// Refuses calls beyond this rate.
            rate_limit(rate: $crate::Rate) => self.common.rate_limit = Some(rate);
            /// Refuses a caller over HTTP whose token lacks this scope. It may be given several times.
            scope(scope: impl Into<String>) => self.common.scopes.push(scope.into());
            /// Refuses a client without these capabilities before the handler runs.
            requires(needed: impl IntoIterator<Item = $crate::Capability>) =>
                self.common.requires.extend(needed);
        }

        /// Sets the definition's `_meta`, which must be a JSON object.
        #[must_use]
        pub fn meta(mut self, meta: serde_json::Value) -> Self {
            match meta {
                serde_json::Value::Object(meta) => self.body.definition.meta = Some(meta),
                _ => self.common.parameters.mistakes.push("`meta` must be a JSON object".into()),
            }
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
            self.common.parameters.completers.push((
                $crate::runtime::ANY_ARGUMENT.into(),
                Box::new(move |context, typed| Box::pin(suggest(context, typed))),
            ));
            self
        }
    };
}
pub(super) use completion_option;
