//! Small tools that know nothing of MCP.

mod clock;
mod ids;
mod latch;
mod lines;

use std::any::Any;
use std::future::poll_fn;
use std::io;
use std::mem::ManuallyDrop;
use std::task::Poll;
use std::time::Duration;

use backon::ExponentialBuilder;
use tokio::runtime::Handle;

pub(crate) use clock::Clock;
pub(crate) use ids::{call_id, next_id, random, random_id};
pub(crate) use latch::Latch;
pub use lines::Lines;

/// Clients choose no key that is stored in one, so a fast hash is safe.
pub(crate) type Table<K, V> = dashmap::DashMap<K, V, foldhash::fast::RandomState>;

/// Values of any types, each found by its type.
#[derive(Default)]
pub(crate) struct Attachments(Vec<Box<dyn Any + Send + Sync>>);

impl Attachments {
    pub(crate) fn add(&mut self, value: impl Any + Send + Sync) {
        self.0.push(Box::new(value));
    }

    pub(crate) fn get<T: Any>(&self) -> Option<&T> {
        self.0.iter().find_map(|value| value.downcast_ref())
    }
}

/// Delays that double from `first` to `longest`, without end.
pub(crate) const fn backoff(first: Duration, longest: Duration) -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times()
}

/// Runs an event loop on a thread of its own, until `end` returns.
pub(crate) fn spawn_event_loop(
    name: &str,
    builder: &mut tokio::runtime::Builder,
    end: impl Future + Send + 'static,
) -> io::Result<Handle> {
    // Dropping a tokio runtime is not allowed here, and a failed spawn would drop it.
    let event_loop = ManuallyDrop::new(builder.build()?);
    let handle = event_loop.handle().clone();
    let run = move || drop(ManuallyDrop::into_inner(event_loop).block_on(end));
    std::thread::Builder::new().name(name.into()).spawn(run).map(|_| handle)
}

/// Goes to the back of this thread's queue. tokio's `yield_now` would also poll for I/O.
pub(crate) async fn let_others_run() {
    let mut has_yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// A number that measures something, such as [`Progress`](crate::Progress).
pub trait Amount {
    /// The nearest float.
    fn into_f64(self) -> f64;
}

macro_rules! amounts {
    ($($number:ty),*) => {$(
        impl Amount for $number {
            fn into_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

amounts!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);

/// Declares the methods of a builder that each make one change to it.
macro_rules! builder_methods {
    ($this:ident; $($(#[$doc:meta])* $name:ident($given:ident: $type:ty) => $change:expr;)*) => {$(
        $(#[$doc])*
        #[must_use = "it gives back the builder that it changed"]
        pub fn $name(mut $this, $given: $type) -> Self {
            $change;
            $this
        }
    )*};
}
pub(crate) use builder_methods;
