//! The lifespan that makes shared state.

use std::error::Error;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use crate::outcome::with_causes;

/// A function, plain or async, that takes nothing and returns `Result<T, E>`.
#[diagnostic::on_unimplemented(
    message = "a lifespan is a function, plain or async, that takes nothing and returns a `Result`",
    note = "for a value that cannot fail to be made, use `Server::state`"
)]
pub trait Lifespan<T, Marker>: Send + 'static {
    #[doc(hidden)]
    fn start(self) -> BoxFuture<'static, Result<T, String>>;
}

/// Tells the implementations of [`Lifespan`] apart.
#[doc(hidden)]
pub struct Plain;
#[doc(hidden)]
pub struct Async;

fn describe(error: impl Into<Box<dyn Error>>) -> String {
    with_causes(&*error.into())
}

impl<F, T, E> Lifespan<T, Plain> for F
where
    F: FnOnce() -> Result<T, E> + Send + 'static,
    T: Send + 'static,
    E: Into<Box<dyn Error>>,
{
    fn start(self) -> BoxFuture<'static, Result<T, String>> {
        async { tokio::task::spawn_blocking(|| self().map_err(describe)).await.map_err(describe)? }
            .boxed()
    }
}

impl<F, Opening, T, E> Lifespan<T, Async> for F
where
    F: FnOnce() -> Opening + Send + 'static,
    Opening: Future<Output = Result<T, E>> + Send,
    T: Send + 'static,
    E: Into<Box<dyn Error>>,
{
    fn start(self) -> BoxFuture<'static, Result<T, String>> {
        async { tokio::spawn(async { self().await.map_err(describe) }).await.map_err(describe)? }
            .boxed()
    }
}
