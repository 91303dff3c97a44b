//! The contract that every database must keep, and what is particular to each.

mod cluster;
mod contract;
mod plans;
mod postgres;
mod sqlite;
