//! Every setting, once: its builder method, its flag, its variable and its default.

pub(crate) mod flags;
mod rate;

use std::time::Duration;

use clap::{Arg, ArgMatches};

use flags::Kind;
pub use rate::Rate;

macro_rules! settings {
    ($($(#[doc = $doc:literal])+ $name:ident($given:ty): $kind:ident = $default:expr;)*) => {
        #[derive(Clone)]
        pub(crate) struct Settings {
            $(pub(crate) $name: <flags::$kind as Kind>::Value,)*
            /// Whether the program's arguments are known to be these flags and nothing else.
            pub(crate) are_from_flags: bool,
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $default,)* are_from_flags: false }
            }
        }

        impl Settings {
            /// The flags, whose help shows these values as the defaults.
            pub(crate) fn flags(&self) -> Vec<Arg> {
                vec![$(flags::flag::<flags::$kind>(stringify!($name), concat!($($doc),+), &self.$name)),*]
            }

            pub(crate) fn apply(&mut self, given: &mut ArgMatches) {
                $(flags::apply::<flags::$kind>(stringify!($name), given, &mut self.$name);)*
                self.are_from_flags = true;
            }

            pub(crate) fn check(&self) -> Result<(), String> {
                $(flags::check::<flags::$kind>(stringify!($name), &self.$name)?;)*
                Ok(())
            }
        }

        /// Gives the server's builder a method for each setting.
        macro_rules! setters {
            () => {$(
                $(#[doc = $doc])+
                pub fn $name(mut self, value: $given) -> Self {
                    use $crate::settings::flags::{self, Kind};
                    <flags::$kind as Kind>::set(&mut self.settings.$name, value.into());
                    self
                }
            )*};
        }
        pub(crate) use setters;
    };
}

impl Settings {
    /// For a worker or a test: it listens on nothing, and stops as soon as it is let go.
    pub(crate) fn make_private(&mut self) {
        (self.http, self.admin) = (None, None);
        (self.shutdown_delay, self.drain_timeout) = Default::default();
    }

    /// A stored session's record is renewed this often while it is in use.
    pub(crate) fn session_renewal(&self) -> Duration {
        self.session_idle / 16
    }

    /// One handler that hangs leaves a quarter of the server to the others.
    pub(crate) fn most_for_one_handler(&self) -> usize {
        self.max_concurrency - self.max_concurrency / 4
    }
}

/// How each line of the log is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LogFormat {
    /// For people.
    Text,
    /// One JSON object.
    Json,
}

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

// docs/limits.md gives the reason for each default.
settings! {
    /// Serve Streamable HTTP at /mcp on this address, rather than stdio.
    http(impl Into<String>): Address = None;
    /// Serve /metrics and the health checks on this address, or "off". With HTTP it is
    /// 127.0.0.1:9464 unless set, or a free port if that is taken.
    admin(impl Into<String>): Address = None;
    /// The token that the console asks for. Beyond loopback there is no console without one.
    admin_token(impl Into<String>): Secret = None;
    /// Serve beyond loopback, directly or through a proxy, with no authentication.
    allow_anonymous(bool): Switch = false;
    /// Also take requests for this Host, such as mcp.example.com or *.example.com.
    allowed_host(impl Into<String>): List = Vec::new();
    /// Also take requests from pages of this origin, given with its scheme.
    allowed_origin(impl Into<String>): List = Vec::new();
    /// The URL at which clients reach /mcp. Its host is allowed, and it is the audience of tokens.
    public_url(impl Into<String>): Url = None;
    /// Demand a JWT from this OAuth issuer.
    auth_issuer(impl Into<String>): Url = None;
    /// The URL or file of the issuer's keys. Unless set, they are found by discovery.
    auth_jwks(impl Into<String>): Url = None;
    /// The audience of tokens, for an issuer that cannot make it the public URL.
    auth_audience(impl Into<String>): Name = None;
    /// A scope that every request needs.
    auth_scope(impl Into<String>): List = Vec::new();
    /// A scope that includes another, such as admin=write.
    scope_implies(impl Into<String>): List = Vec::new();
    /// Also list what a caller lacks the scopes for, so that its client can ask for more.
    list_forbidden(bool): Switch = false;
    /// Take the bearer keys in this file, each on a line with its subject and any scopes.
    api_keys(impl Into<String>): File = None;
    /// The most calls, and the most unfinished tasks, of one authenticated caller.
    caller_concurrency(usize): Count = 512;
    /// Refuse one authenticated caller's calls beyond this rate, such as 10/s.
    caller_rate(Rate): Frequency = None;
    /// The deadline of a call whose handler sets none.
    timeout(Duration): Time = seconds(10 * 60);
    /// How long an async handler gets to clean up after its call is over.
    cancel_grace(Duration): Time = seconds(1);
    /// The most calls that run at once.
    max_concurrency(usize): Count = 16_384;
    /// The most calls that wait for their turn.
    max_queue(usize): CountOrNone = 8_192;
    /// Refuse calls beyond this rate, such as 100/s.
    rate_limit(Rate): Frequency = None;
    /// The most threads for blocking handlers, not counting stuck ones.
    max_threads(usize): Count = 1_024;
    /// The largest request body or stdio line.
    max_message(usize): Size = 32 << 20;
    /// The most message bytes held for all clients together.
    max_buffered(usize): Size = 512 << 20;
    /// The most open HTTP connections.
    max_connections(usize): Count = 65_536;
    /// The most sessions and listen streams.
    max_sessions(usize): Count = 200_000;
    /// How long a session lasts with nothing to do.
    session_idle(Duration): Time = seconds(24 * 60 * 60);
    /// How long a client may stall while it sends a request or reads a reply.
    client_timeout(Duration): Time = seconds(30);
    /// How long to keep serving after readiness fails, for a balancer to notice.
    shutdown_delay(Duration): Time = Duration::ZERO;
    /// How long calls get to finish on shutdown.
    drain_timeout(Duration): Time = seconds(25);
    /// Where tasks and sessions are kept: sqlite://PATH, postgres://… or memory. Unless set, a
    /// SQLite file in the user's state folder, made when it is first needed.
    store(impl Into<String>): Url = None;
    /// A name for the servers that may run each other's tasks. Unless set, a task stays with its
    /// configuration or its address, or on PostgreSQL with the server's name.
    deployment(impl Into<String>): Name = None;
    /// When a long tool gives a handle to a client that has no tasks.
    handle_after(Duration): Time = seconds(45);
    /// The most tasks that run at once.
    max_tasks(usize): Count = 1_024;
    /// The most tasks that wait in the store for their turn.
    max_queued_tasks(usize): CountOrNone = 10_000;
    /// How long a task is kept once it has ended, and how long it may wait for its turn.
    task_ttl(Duration): Time = seconds(24 * 60 * 60);
    /// Refuse tool arguments of the wrong JSON type, rather than convert them.
    strict_arguments(bool): Switch = false;
    /// Give results of over this many tokens in pages, unless the tool sets its own budget.
    token_budget(usize): OptionalCount = None;
    /// Give lists in pages of this size. Some hosts read only the first page.
    page_size(usize): OptionalCount = None;
    /// What to log: a level, or levels by module, such as warn,my_server=debug.
    log(impl Into<String>): Filter = "info".into();
    /// How to write the log: text or json.
    log_format(LogFormat): Format = LogFormat::Text;
}
