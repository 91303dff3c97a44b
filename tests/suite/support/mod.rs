//! What the tests share: servers in memory and as processes, clients for them, and assertions.

pub(crate) mod http;
pub(crate) mod memory;
pub(crate) mod messages;
pub(crate) mod metrics;
pub(crate) mod process;
pub(crate) mod served;
pub(crate) mod stdio;

use std::time::{Duration, Instant};

use callboard::Revision;
use callboard::serde_json::Value;

/// The newest revision of each era.
pub(crate) const ERAS: [Revision; 2] = [Revision::MODERN, Revision::LEGACY];

/// Turns a hang into a failure. No test measures speed, so it allows for a very busy machine.
pub(crate) const GIVE_UP_AFTER: Duration = Duration::from_secs(60);

/// A wait, in milliseconds, that outlasts any test.
pub(crate) const FOREVER_MS: u64 = 600_000;

/// Polls until `look` finds something.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < GIVE_UP_AFTER, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Polls until `holds` does.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Asserts that `actual` matches `pattern`, except that its objects may have more members.
/// A null member of the pattern also matches one that is absent.
#[track_caller]
pub(crate) fn assert_has(actual: &Value, pattern: Value) {
    assert!(has(actual, &pattern), "{actual:#}\ndoes not match\n{pattern:#}");
}

fn has(actual: &Value, pattern: &Value) -> bool {
    match (actual, pattern) {
        (Value::Object(_), Value::Object(members)) => {
            members.iter().all(|(name, member)| has(&actual[name], member))
        }
        (Value::Array(items), Value::Array(patterns)) => {
            items.len() == patterns.len() && items.iter().zip(patterns).all(|(a, p)| has(a, p))
        }
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
            one.as_f64() == other.as_f64()
        }
        _ => actual == pattern,
    }
}

/// Asserts that `text` contains each of `phrases`.
#[track_caller]
pub(crate) fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{text:?} does not mention {phrase:?}");
    }
}

/// One member of each object in a list.
#[track_caller]
pub(crate) fn column<'a>(list: &'a Value, member: &str) -> Vec<&'a Value> {
    let items = list.as_array().unwrap_or_else(|| panic!("{list} is not a list"));
    items.iter().map(|item| &item[member]).collect()
}
