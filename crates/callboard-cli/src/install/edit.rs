//! Putting one server in a host's file, leaving all else in it as it is.

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;
use toml_edit::{Item, Table, TableLike};

use callboard_gateway::__private::{Document, JSON_AS_SAVED};

/// The keys that an earlier entry must lose when the server is now reached in the other way.
fn stale_keys(entry: &Value) -> &'static [&'static str] {
    match entry["url"].is_string() {
        true if entry["type"].is_null() => &["type", "command", "args", "env", "cwd"],
        true => &["command", "args", "env", "cwd"],
        false => &["url", "headers", "http_headers", "env_http_headers", "bearer_token_env_var"],
    }
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

pub(super) fn json(
    document: &Document,
    [section, name]: [&str; 2],
    entry: &Value,
) -> Result<String, String> {
    let root = CstRootNode::parse(&document.text, &JSON_AS_SAVED)
        .map_err(|error| document.json_fault(&error))?;
    let not_object = |what: &str| document.fault(None, format!("{what} is not an object"));
    let top = root.object_value_or_create().ok_or_else(|| not_object("the top level"))?;
    let servers = top.object_value_or_create(section).ok_or_else(|| not_object(section))?;
    let server = servers.object_value_or_create(name).ok_or_else(|| not_object(name))?;
    stale_keys(entry).iter().filter_map(|key| server.get(key)).for_each(|stale| stale.remove());
    merge_json(&server, entry);
    Ok(root.to_string())
}

fn merge_json(object: &CstObject, entry: &Value) {
    for (key, value) in members(entry) {
        let input = match value {
            Value::String(text) => CstInputValue::from(text),
            Value::Array(words) => {
                words.iter().filter_map(Value::as_str).collect::<Vec<_>>().into()
            }
            inner => {
                merge_json(&object.object_value_or_set(key), inner);
                continue;
            }
        };
        match object.get(key) {
            Some(member) => member.set_value(input),
            None => _ = object.append(key, input),
        }
    }
}

pub(super) fn toml(
    document: &Document,
    [section, name]: [&str; 2],
    entry: &Value,
) -> Result<String, String> {
    let mut root = document.toml()?.into_mut();
    let edited = table_at(root.as_table_mut(), section).and_then(|servers| {
        let server = table_at(servers, name)?;
        stale_keys(entry).iter().for_each(|key| _ = server.remove(key));
        merge_toml(server, entry)
    });
    edited.map_err(|message| document.fault(None, message))?;
    let text = root.to_string();
    Ok(match document.text.contains("\r\n") {
        true => text.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => text,
    })
}

fn table_at<'a>(parent: &'a mut dyn TableLike, key: &str) -> Result<&'a mut dyn TableLike, String> {
    if !parent.contains_key(key) {
        let mut table = Table::new();
        table.set_implicit(true);
        parent.insert(key, Item::Table(table));
    }
    parent.get_mut(key).and_then(Item::as_table_like_mut).ok_or(format!("{key} is not a table"))
}

fn merge_toml(table: &mut dyn TableLike, entry: &Value) -> Result<(), String> {
    for (key, value) in members(entry) {
        let mut new: toml_edit::Value = match value {
            Value::String(text) => text.into(),
            Value::Array(words) => words.iter().filter_map(Value::as_str).collect(),
            inner => {
                merge_toml(table_at(table, key)?, inner)?;
                continue;
            }
        };
        match table.get_mut(key).and_then(Item::as_value_mut) {
            Some(old) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            None => _ = table.insert(key, Item::Value(new)),
        }
    }
    Ok(())
}
