//! The keys by which hosts' files narrow access. Each is honoured or refused, and none is ignored.

use serde_json::Value;

use super::Mistake;

/// The keys that turn a server off, each with the value that does.
pub(crate) const SWITCHES: [(&str, bool); 6] = [
    ("disabled", true),
    ("disable", true),
    ("enabled", false),
    ("enable", false),
    ("active", false),
    ("isActive", false),
];
/// Lists of tools that are turned off. These names are compared as [`plain`] gives them.
const TOOLS_OFF: [&str; 6] = [
    "disabledtools",
    "excludetools",
    "excludedtools",
    "blockedtools",
    "deniedtools",
    "disallowedtools",
];
/// Lists of the only tools that are on.
const TOOLS_ON: [&str; 6] =
    ["tools", "availabletools", "enabledtools", "includetools", "includedtools", "allowedtools"];
const SERVERS_OFF: [&str; 4] =
    ["mcp.excluded", "excludemcpservers", "disabledmcpservers", "disabledmcpjsonservers"];
const SERVERS_ON: [&str; 2] = ["mcp.allowed", "allowmcpservers"];

/// A key that is not understood is refused if its name has one of these, and it is set to anything
/// but false or an empty list.
const FORBIDDING: [&str; 11] = [
    "disab", "disallow", "exclu", "deny", "denied", "block", "forbid", "hidden", "restrict",
    "sandbox", "readonly",
];
/// The same, but even an empty list narrows.
const PERMITTING: [&str; 9] =
    ["allow", "available", "includ", "enabled", "only", "filter", "permi", "whitelist", "polic"];
/// These only spare the host's user a prompt, or bear on other things than servers.
const HARMLESS: [&str; 3] = ["alwaysallow", "enabledmcpjsonservers", "autoallow"];

/// Which tools, or which servers, a host's file lets through.
#[derive(Default)]
pub(crate) struct NameFilter {
    off: Vec<String>,
    /// A name must be in each of these.
    on: Vec<Vec<String>>,
}

impl NameFilter {
    pub(crate) fn passes(&self, name: &str) -> bool {
        let has = |list: &Vec<String>| list.iter().any(|pattern| matches(pattern, name));
        !has(&self.off) && self.on.iter().all(has)
    }

    /// Takes a key of a server's entry, and says whether it was one of these lists.
    pub(crate) fn take(&mut self, key: &str, value: &Value) -> Result<bool, String> {
        match &*plain(key) {
            // Callboard's own settings have this key too.
            "tools" if value.is_object() => return Ok(false),
            key if TOOLS_ON.contains(&key) => self.on.push(names(value)?),
            key if TOOLS_OFF.contains(&key) => self.off.extend(names(value)?),
            _ => return Ok(false),
        }
        Ok(true)
    }
}

/// Whether the entry's own keys leave it on.
pub(crate) fn is_enabled(entry: &Value) -> Result<bool, Mistake> {
    let is = |key: &str, wanted: bool| match &entry[key] {
        Value::Null => Ok(false),
        Value::Bool(set) => Ok(*set == wanted),
        _ => Err(Mistake::at(&[key], "expected true or false")),
    };
    SWITCHES.iter().try_fold(true, |is_on, (key, off)| Ok(is_on & !is(key, *off)?))
}

/// Reads the keys beside the list of servers, as a filter of the servers' names.
pub(crate) fn of_servers(file: &Value, root: &str) -> Result<NameFilter, Mistake> {
    let mut filter = NameFilter::default();
    let members = |value| Value::as_object(value).into_iter().flatten();
    // Claude Code keeps each folder's own settings in the user's file.
    let here = std::env::current_dir().unwrap_or_default();
    let project = &file["projects"][&*here.to_string_lossy()];
    let of_project = members(project).filter(|(key, _)| SERVERS_OFF.contains(&&*plain(key)));
    let outer =
        members(file).filter(|(key, _)| *key != root && *key != "projects").chain(of_project);
    let keys = outer.flat_map(|(key, value)| {
        let is_section =
            ["mcp", "tools", "permissions"].contains(&key.as_str()) && value.is_object();
        let inner = members(value).map(move |(inner, value)| (vec![key.as_str(), inner], value));
        if is_section { inner.collect() } else { vec![(vec![key.as_str()], value)] }
    });
    for (path, value) in keys.filter(|(_, value)| !value.is_null()) {
        let (name, at) = (plain(&path.join(".")), |why| Mistake::at(&path, why));
        // A host's file is also about its own tools, and much else.
        let is_about_servers = name.contains("mcp") || value.to_string().contains("mcp_");
        match &*name {
            name if SERVERS_ON.contains(&name) => filter.on.push(names(value).map_err(at)?),
            name if SERVERS_OFF.contains(&name) => filter.off.extend(names(value).map_err(at)?),
            "permissions.allow" | "tools.allowed" => {}
            name if is_about_servers || is_about_tools(name) => {
                check_harmless(name, value).map_err(at)?
            }
            _ => {}
        }
    }
    Ok(filter)
}

fn is_about_tools(key: &str) -> bool {
    TOOLS_OFF.contains(&key) || TOOLS_ON.contains(&key) || key == "tools.exclude"
}

/// Fails for a key that Callboard does not understand, and that may narrow access.
pub(crate) fn check_harmless(key: &str, value: &Value) -> Result<(), String> {
    let key = plain(key);
    let has = |words: &[&str]| words.iter().any(|word| key.contains(word));
    let is_unset = *value == false || value.as_array().is_some_and(Vec::is_empty);
    let narrows = match has(&FORBIDDING) {
        true => !is_unset,
        false => has(&PERMITTING) && !has(&HARMLESS),
    };
    match narrows {
        true => Err("this may narrow what the server offers, and Callboard cannot honour it: \
             remove it, and use `disabledTools` or `includeTools` in the server's entry"
            .into()),
        false => Ok(()),
    }
}

/// Hosts differ on `disabledTools` and `disabled_tools`.
fn plain(key: &str) -> String {
    key.replace(['_', '-'], "").to_lowercase()
}

/// A list of names, or one string of them with commas between.
fn names(value: &Value) -> Result<Vec<String>, String> {
    // Gemini CLI lets a tool be written with its parameters, as in `search(query)`.
    let bare = |name: &str| name.split('(').next().unwrap_or(name).trim().to_owned();
    let names = match value {
        Value::String(names) => Some(names.split(',').map(bare).collect()),
        Value::Array(names) => names.iter().map(|name| name.as_str().map(bare)).collect(),
        _ => None,
    };
    names.ok_or("expected a list of names".into())
}

/// `*` stands for any text.
fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    let find = |inside| {
        middle.split('*').try_fold(inside, |rest: &str, part| Some(rest.split_once(part)?.1))
    };
    inside.and_then(find).is_some()
}
