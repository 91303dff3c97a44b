//! The little that a database must do.

use std::time::Duration;

use futures_util::future::BoxFuture;

use crate::Result;

/// A SQL database with Callboard's tables.
pub trait Database: Send + Sync {
    /// Makes the database ready, or says why it cannot be used.
    fn prepare(&self) -> BoxFuture<'_, Result<()>>;

    /// Runs statements in one transaction. Once that is durable, gives the rows of the first.
    fn run(&self, statements: Vec<Statement>) -> BoxFuture<'_, Result<Vec<Row>>>;

    /// Returns when there may be new mail for a member. It is only a hint, which may never come.
    fn wait_for_mail<'a>(&'a self, _member: &'a str) -> BoxFuture<'a, ()> {
        Box::pin(std::future::pending())
    }

    /// Finishes what was asked of it, and lets go of its files or connections.
    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

/// Stands for a database that cannot be opened. Everything fails with this error.
impl Database for crate::StoreError {
    fn prepare(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Err(self.clone()) })
    }

    fn run(&self, _: Vec<Statement>) -> BoxFuture<'_, Result<Vec<Row>>> {
        Box::pin(async { Err(self.clone()) })
    }
}

/// SQL and its parameters, `$1` onwards. A database fills in these where they appear:
///
/// | | |
/// |---|---|
/// | `{now}` | its clock, in milliseconds since 1970 |
/// | `{list}` | a query for the strings of the JSON array in `$1`, as the column `value` |
/// | `{lock}` | what makes a query lock its rows |
/// | `{skip_locked}` | the same, passing over rows that are already locked |
/// | `{share_lock}` | what keeps a query's rows from being deleted meanwhile |
/// | `{by_queue}`, `{by_waiting}` | any hint that it needs to read those tasks by their index |
#[derive(Clone, Debug)]
pub struct Statement {
    /// The SQL.
    pub sql: &'static str,
    /// The parameters.
    pub cells: Vec<Cell>,
}

impl Statement {
    pub(crate) fn new(sql: &'static str, cells: impl Into<Vec<Cell>>) -> Self {
        Self { sql, cells: cells.into() }
    }
}

/// A parameter, or a column of a result.
#[derive(Clone, Debug)]
pub enum Cell {
    /// A 64-bit integer, or null.
    Integer(Option<i64>),
    /// Text, or null.
    Text(Option<String>),
}

macro_rules! cells {
    ($($type:ty => |$value:ident| $cell:expr;)*) => {$(
        impl From<$type> for Cell {
            fn from($value: $type) -> Self {
                $cell
            }
        }
    )*};
}

cells! {
    Option<String> => |text| Self::Text(text);
    String => |text| Some(text).into();
    &str => |text| text.to_owned().into();
    &String => |text| text.clone().into();
    // Far beyond any real count or time, and safe to add to the clock.
    u64 => |number| Self::Integer(Some(number.min(1 << 52) as i64));
    usize => |number| (number as u64).into();
    Duration => |time| u64::try_from(time.as_millis()).unwrap_or(u64::MAX).into();
    &[String] => |list| serde_json::Value::from(list).to_string().into();
}

/// One row of a result, read from left to right.
#[derive(Debug)]
pub struct Row(std::vec::IntoIter<Cell>);

impl From<Vec<Cell>> for Row {
    fn from(cells: Vec<Cell>) -> Self {
        Self(cells.into_iter())
    }
}

impl Row {
    pub(crate) fn optional_text(&mut self) -> Option<String> {
        match self.0.next() {
            Some(Cell::Text(text)) => text,
            _ => None,
        }
    }

    pub(crate) fn text(&mut self) -> String {
        self.optional_text().unwrap_or_default()
    }

    pub(crate) fn number(&mut self) -> u64 {
        match self.0.next() {
            Some(Cell::Integer(Some(number))) => number.try_into().unwrap_or(0),
            _ => 0,
        }
    }
}
