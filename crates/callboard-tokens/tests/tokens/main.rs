//! What holds for every text, and how close the count is for some fixed ones.

mod accuracy;
mod properties;
