//! What an operator sees: metrics, logs and the admin address.

pub(crate) mod admin;
pub(crate) mod logs;
pub(crate) mod metrics;
pub(crate) mod tokens;
