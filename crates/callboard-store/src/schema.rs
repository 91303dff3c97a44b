//! The stored format.

use crate::{Result, StoreError};

/// The version of the stored format that this release writes.
pub const FORMAT_VERSION: usize = MIGRATIONS.len();

/// Each takes the format from one version to the next. One that was released is never edited.
/// A database fills in `{serial}`: a primary key that counts up.
const MIGRATIONS: [&str; 2] = [include_str!("format-1.sql"), include_str!("format-2.sql")];

/// The migrations that a store of this version still needs.
#[cfg_attr(
    not(any(feature = "sqlite", feature = "postgres")),
    expect(dead_code, reason = "there is no database")
)]
pub(crate) fn migrations_after(version: usize, name: &str) -> Result<&'static [&'static str]> {
    MIGRATIONS.get(version..).ok_or_else(|| {
        StoreError::Refused(format!(
            "{name} has format {version}, from a newer Callboard than this one, which reads up to \
             format {FORMAT_VERSION}. It was left untouched: upgrade, or use another --store"
        ))
    })
}
