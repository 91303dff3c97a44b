//! Matching a URI against an RFC 6570 template.

use std::fmt::{self, Write};

use percent_encoding::percent_decode_str;
use regex_lite::Regex;

/// A template such as `notes://{id}`, `files://{+path}` or `logs://{day}{?level,limit}`.
///
/// Matching takes time linear in the URI's length: the pattern runs on an automaton, which
/// never backtracks.
#[derive(Clone, Debug)]
pub struct UriTemplate {
    /// The text before the first variable, which rules out most URIs at once.
    prefix: String,
    path: Regex,
    path_variables: Vec<String>,
    query_variables: Vec<String>,
}

/// Why a template cannot be matched.
#[derive(Debug, PartialEq, Eq)]
pub struct TemplateError(String);

impl fmt::Display for TemplateError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for TemplateError {}

fn fail<T>(reason: impl Into<String>) -> Result<T, TemplateError> {
    Err(TemplateError(reason.into()))
}

impl UriTemplate {
    /// Parses a template. It may use `{a}`, `{+a}`, `{#a}`, `{/a}`, `{.a}` and, last, `{?a,b}`.
    pub fn parse(template: &str) -> Result<Self, TemplateError> {
        let mut pieces = template.split('{');
        let prefix = pieces.next().unwrap_or_default();
        let mut pattern = format!("(?s)^{}", literal(prefix)?);
        let (mut path_variables, mut query_variables) = (Vec::new(), Vec::new());
        let mut follows_variable = false;
        for piece in pieces {
            let Some((expression, after)) = piece.split_once('}') else {
                return fail("a `{` is never closed");
            };
            let names = expression.trim_start_matches(['+', '#', '/', '.', '?', '&']);
            let operator = &expression[..expression.len() - names.len()];
            let is_query = matches!(operator, "?" | "&");
            if is_query && !after.is_empty() || !is_query && !query_variables.is_empty() {
                return fail("query variables must come last");
            }
            if follows_variable && matches!(operator, "" | "+") {
                return fail("two variables need some text between them");
            }
            follows_variable = after.is_empty();
            for (index, name) in names.split(',').enumerate() {
                if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                    return fail(format!("`{name}` is not a name of letters, digits and `_`"));
                }
                if path_variables.iter().chain(&query_variables).any(|known| known == name) {
                    return fail(format!("`{name}` appears twice"));
                }
                if is_query {
                    query_variables.push(name.to_owned());
                    continue;
                }
                let (lead, value) = match (operator, index) {
                    ("", 0) => ("", "[^/?#]+"),
                    ("+", 0) => ("", ".+"),
                    ("#", 0) => ("#", ".+"),
                    ("" | "+" | "#", _) => (",", "[^/?#,]+"),
                    ("/", _) => ("/", "[^/?#]+"),
                    (".", _) => (r"\.", "[^/?#.]+"),
                    _ => return fail(format!("`{operator}` is not an operator")),
                };
                let _ = write!(pattern, "{lead}({value})");
                path_variables.push(name.to_owned());
            }
            pattern += &literal(after)?;
        }
        if !query_variables.is_empty() && pattern.contains(r"\?") {
            return fail("a template with query variables cannot also have a literal `?`");
        }
        let path = Regex::new(&(pattern + "$")).or_else(|error| fail(error.to_string()))?;
        Ok(Self { prefix: prefix.into(), path, path_variables, query_variables })
    }

    /// The names of the variables. A template with none is a fixed URI.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.path_variables.iter().chain(&self.query_variables).map(String::as_str)
    }

    /// The decoded value of each variable that `uri` gives, or `None` if it does not match.
    pub fn matches(&self, uri: &str) -> Option<Vec<(&str, String)>> {
        if !uri.starts_with(&self.prefix) {
            return None;
        }
        let split = uri.split_once('?').filter(|_| !self.query_variables.is_empty());
        let (path, query) = split.unwrap_or((uri, ""));
        let captures = self.path.captures(path)?;
        let mut values = Vec::new();
        for (name, capture) in self.path_variables.iter().zip(captures.iter().skip(1)) {
            values.push((name.as_str(), decode(capture?.as_str())?));
        }
        for name in &self.query_variables {
            let mut pairs = query.split('&').filter_map(|pair| pair.split_once('='));
            if let Some((_, value)) = pairs.find(|(key, _)| key == name) {
                values.push((name.as_str(), decode(value)?));
            }
        }
        Some(values)
    }
}

fn literal(text: &str) -> Result<String, TemplateError> {
    if text.contains('}') {
        return fail("a `}` closes nothing");
    }
    Ok(regex_lite::escape(text))
}

fn decode(text: &str) -> Option<String> {
    percent_decode_str(text).decode_utf8().ok().map(Into::into)
}
