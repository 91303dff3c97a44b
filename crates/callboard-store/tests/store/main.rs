//! The contract that every database must keep, and what is particular to each.

mod contract;
mod sqlite;
