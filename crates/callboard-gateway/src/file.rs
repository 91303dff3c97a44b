//! Reading `callboard.toml`, or the JSON that hosts use, and pointing at its mistakes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use callboard::JsonObject;
use serde_json::{Value, json};

use crate::commands;
use crate::config::access::{self, NameFilter};
use crate::config::values::{Scalar, expand_variables};
use crate::config::{Config, Mistake, UpstreamConfig, as_name, is_name_character, read};
use crate::document::{Document, JSON_AS_SAVED};

impl Config {
    /// Reads a `callboard.toml`, or a host's JSON file with `mcpServers`. An error names the file
    /// and the line.
    pub fn load(path: &Path) -> Result<Self, String> {
        let document = Document::read(path)?;
        let folder = std::path::absolute(path).map_err(|error| document.fault(None, error))?;
        let folder = folder.parent().unwrap_or(&folder);
        let is_json = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json"))
            || document.text.trim_start().starts_with(['{', '/']);
        if is_json { load_json(&document, folder) } else { load_toml(&document, folder) }
    }

    /// The names of its command tools.
    pub fn tool_names(&self) -> impl Iterator<Item = &str> {
        self.tools.keys().map(String::as_str)
    }
}

fn load_toml(document: &Document, folder: &Path) -> Result<Config, String> {
    let tree = document.toml()?;
    let value: Value =
        toml::from_str(&document.text).map_err(|error| document.fault(None, error.message()))?;
    read(value).and_then(|config| settle(config, folder)).map_err(|mistake| {
        let (mut item, mut place) = (tree.as_item(), None);
        for key in &mistake.keys {
            let Some(inner) = item.get(key).or_else(|| item.get(key.parse::<usize>().ok()?)) else {
                break;
            };
            let key_place = item.as_table_like().and_then(|table| table.key(key)?.span());
            (item, place) = (inner, key_place.or(inner.span()).or(place));
        }
        document.fault(place.map(|place| place.start), mistake)
    })
}

fn load_json(document: &Document, folder: &Path) -> Result<Config, String> {
    let mut value: Value = jsonc_parser::parse_to_serde_value(&document.text, &JSON_AS_SAVED)
        .map_err(|error| document.json_fault(&error))?;
    let root = ["mcpServers", "servers"].into_iter().find(|key| value[key].is_object());
    let root = root.ok_or_else(|| document.fault(None, "there is no `mcpServers` object"))?;
    let describe = |mistake: Mistake| document.fault(place_in_json(document, &mistake), mistake);

    let wanted = access::of_servers(&value, root).map_err(describe)?;
    let (mut servers, mut filters, mut warnings) = (JsonObject::new(), BTreeMap::new(), Vec::new());
    for (name, mut entry) in value[root].as_object_mut().map(std::mem::take).unwrap_or_default() {
        let here = |mistake: Mistake| describe(mistake.under(&[root, &name]));
        if !wanted.passes(&name) || !access::is_enabled(&entry).map_err(here)? {
            continue;
        }
        if entry["command"].is_null() && entry["url"].is_string() {
            let why = "left out, since only stdio servers can be hosted";
            warnings.push(here(Mistake::at(&["url"], why)));
            continue;
        }
        let ignored = |key: &str| warnings.push(here(Mistake::at(&[key], "this key is ignored")));
        let filter =
            entry.as_object_mut().map(|entry| sift(entry, ignored)).transpose().map_err(here)?;
        filters.insert(name.clone(), filter.unwrap_or_default());
        servers.insert(name, entry);
    }
    let config = read(json!({ "servers": servers })).and_then(|mut config: Config| {
        let servers = config.servers.values_mut().zip(filters.into_values());
        servers.for_each(|(server, filter)| server.tool_filter = filter);
        settle(Config { warnings: warnings.clone(), ..config }, folder)
    });
    config.map_err(|mut mistake| {
        mistake.keys.iter_mut().take(1).for_each(|first| *first = root.into());
        // What was left out may be why there is nothing to serve.
        warnings.into_iter().chain([describe(mistake)]).collect::<Vec<_>>().join("\n")
    })
}

/// Leaves only Callboard's keys in a host's entry, and gives what the others say of its tools.
fn sift(entry: &mut JsonObject, mut note_ignored: impl FnMut(&str)) -> Result<NameFilter, Mistake> {
    let mut filter = NameFilter::default();
    for (key, value) in std::mem::take(entry) {
        let at = |why| Mistake::at(&[&key], why);
        let is_read = key == "type" || access::SWITCHES.iter().any(|(switch, _)| *switch == key);
        if is_read || value.is_null() || filter.take(&key, &value).map_err(at)? {
            continue;
        }
        if UpstreamConfig::has_key(&key) {
            entry.insert(key, value);
        } else {
            access::check_harmless(&key, &value).map_err(at)?;
            note_ignored(&key);
        }
    }
    Ok(filter)
}

fn place_in_json(document: &Document, mistake: &Mistake) -> Option<usize> {
    let parsed = jsonc_parser::parse_to_ast(&document.text, &Default::default(), &JSON_AS_SAVED);
    let root = parsed.ok()?.value?;
    let (mut value, mut place) = (&root, None);
    for key in &mistake.keys {
        let Some(member) = value.as_object().and_then(|object| object.get(key)) else { break };
        (value, place) = (&member.value, Some(jsonc_parser::common::Ranged::start(member)));
    }
    place
}

/// Fills in variables, folders and prefixes, and checks what the types cannot.
fn settle(mut config: Config, folder: &Path) -> Result<Config, Mistake> {
    if config.servers.is_empty() && config.tools.is_empty() {
        return Err(Mistake::at(&[], "there is nothing to serve: add a server or a tool"));
    }
    for (name, server) in &mut config.servers {
        let under = |mistake: Mistake| mistake.under(&["servers", name]);
        server.command.0.iter_mut().try_for_each(|it| expand(&["command"], it)).map_err(under)?;
        server.args.iter_mut().try_for_each(|it| expand(&["args"], &mut it.0)).map_err(under)?;
        settle_surroundings(&mut server.env, &mut server.cwd, folder).map_err(under)?;
        let prefix = (server.prefix).get_or_insert_with(|| as_name(name));
        if !prefix.chars().all(is_name_character) {
            let rule = "a prefix has only ASCII letters, digits, `_`, `-` and `.`";
            return Err(under(Mistake::at(&["prefix"], rule)));
        }
    }
    for (name, tool) in &mut config.tools {
        let under = |mistake: Mistake| mistake.under(&["tools", name]);
        settle_surroundings(&mut tool.env, &mut tool.cwd, folder).map_err(under)?;
        commands::define(name, tool).map_err(under)?;
        // Only a warning, since the other tools work, and it may yet be installed.
        let missing = commands::program_of(tool).and_then(|program| program.check_exists().err());
        config.warnings.extend(missing.map(|why| format!("tools.{name}: {why}")));
    }
    Ok(config)
}

fn settle_surroundings(
    env: &mut BTreeMap<String, Scalar>,
    cwd: &mut Option<PathBuf>,
    folder: &Path,
) -> Result<(), Mistake> {
    env.iter_mut().try_for_each(|(name, value)| expand(&["env", name], &mut value.0))?;
    let mut given = cwd.take().unwrap_or_default().to_string_lossy().into_owned();
    expand(&["cwd"], &mut given)?;
    match cwd.insert(folder.join(given)) {
        cwd if cwd.is_dir() => Ok(()),
        cwd => Err(Mistake::at(&["cwd"], format!("{} is not a folder", cwd.display()))),
    }
}

fn expand(keys: &[&str], text: &mut String) -> Result<(), Mistake> {
    *text = expand_variables(text).map_err(|message| Mistake::at(keys, message))?;
    Ok(())
}
