//! What the peer servers share, so that they differ in their SDK and nothing else.

pub mod launch;
pub mod listed;
pub mod tools;
pub mod units;

// Declared here so that no peer can end up with another allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
