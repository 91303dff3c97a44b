//! What an author writes, as a client sees it.

mod composing;
mod errors;
mod middleware;
mod prompts;
mod registration;
mod replacing;
mod resources;
mod results;
mod state;
mod tools;
