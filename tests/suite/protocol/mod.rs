//! The protocol's features, in each revision that has them.

mod batches;
mod changes;
mod completion;
mod pagination;
mod reporting;
mod revisions;
