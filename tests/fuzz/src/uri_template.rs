//! A template matches only with its own variables, and matches what it expands to.
//!
//! The input is a template, a line break and a URI.

use callboard_protocol::UriTemplate;

pub(crate) fn check(input: &[u8]) {
    let Some((text, uri)) = str::from_utf8(input).ok().and_then(|it| it.split_once('\n')) else {
        return;
    };
    let Ok(template) = UriTemplate::parse(text) else { return };
    for (name, value) in template.matches(uri).into_iter().flatten() {
        assert!(template.variables().any(|known| known == name) && value.len() <= uri.len());
    }
    let expanded = template
        .variables()
        .fold(text.to_owned(), |it, name| it.replace(&format!("{{{name}}}"), "x"));
    // Other forms of variable are left unexpanded, and a lone `%` before a value is no escape.
    if !expanded.contains(['{', '%']) {
        assert!(template.matches(&expanded).is_some(), "{text} does not match {expanded}");
    }
}
