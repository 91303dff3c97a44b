//! A command line with placeholders. Values fill words and never make new ones, or options.

use std::collections::BTreeMap;
use std::path::Path;

use callboard::JsonObject;
use serde_json::Value;

use crate::config::{CommandConfig, Mistake, Parameter};

/// Programs that take code as an argument, and the letters of the options that it follows.
const INTERPRETERS: [(&[&str], &str); 5] = [
    (&["sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "python", "pypy"], "c"),
    (&["node", "nodejs", "bun"], "ep"),
    (&["perl"], "eE"),
    (&["ruby", "lua", "luajit", "Rscript", "osascript"], "e"),
    (&["php"], "r"),
];

/// Programs that run the command in their arguments.
const WRAPPERS: [&str; 8] = ["env", "sudo", "doas", "nice", "nohup", "timeout", "xargs", "uv"];

enum Piece {
    Literal(String),
    Placeholder { name: String, flag: Option<String>, allows_dash: bool },
}

pub(super) struct Word(Vec<Piece>);

/// The arguments, in groups. A group is left out whole if a value in it is absent.
pub(super) struct Template {
    groups: Vec<Vec<Word>>,
    pub(super) stdin: Option<Word>,
}

impl Word {
    /// `{name}` is a placeholder and `{{name}}` is `{name}`. Other braces are themselves.
    fn parse(text: &str, parameters: &BTreeMap<String, Parameter>) -> Result<Self, String> {
        let (mut pieces, mut literal, mut rest) = (Vec::new(), String::new(), text);
        while let Some(character) = rest.chars().next() {
            if let Some((name, after)) = enclosed(rest, "{{", "}}") {
                literal.extend(["{", name, "}"]);
                rest = after;
            } else if let Some((name, after)) = enclosed(rest, "{", "}") {
                let parameter = parameters.get(name).ok_or_else(|| {
                    format!(
                        "there is no parameter `{name}`; for plain braces, write {{{{{name}}}}}"
                    )
                })?;
                pieces.push(Piece::Literal(std::mem::take(&mut literal)));
                // The author wrote a flag and the choices, so those may be options.
                let allows_dash =
                    parameter.allow_dash || parameter.flag.is_some() || parameter.choices.is_some();
                let flag = parameter.flag.clone();
                pieces.push(Piece::Placeholder { name: name.into(), flag, allows_dash });
                rest = after;
            } else {
                literal.push(character);
                rest = &rest[character.len_utf8()..];
            }
        }
        pieces.push(Piece::Literal(literal));
        Ok(Self(pieces))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Placeholder { name, .. } => Some(name.as_str()),
            Piece::Literal(_) => None,
        })
    }

    /// Whether a caller's text would be the name of an option, as in `--{name}`.
    fn names_an_option(&self) -> bool {
        matches!(&self.0[..], [Piece::Literal(start), Piece::Placeholder { allows_dash: false, .. }, ..]
            if start == "-" || start.starts_with("--") && !start.contains('='))
    }

    /// The word with its values in it, or `None` if one is absent. A list stands as `item`.
    pub(super) fn fill(
        &self,
        values: &JsonObject,
        item: usize,
        is_argument: bool,
    ) -> Result<Option<String>, String> {
        let mut word = String::new();
        // The caller's value that the word starts with, even if that value is empty.
        let mut leader = None;
        for piece in &self.0 {
            let (name, flag, allows_dash) = match piece {
                Piece::Literal(text) => {
                    word.push_str(text);
                    continue;
                }
                Piece::Placeholder { name, flag, allows_dash } => (name, flag, allows_dash),
            };
            let value = values.get(name).map(|it| if it.is_array() { &it[item] } else { it });
            let text = match (value, flag) {
                (None | Some(Value::Null), _) | (Some(Value::Bool(false)), Some(_)) => {
                    return Ok(None);
                }
                (_, Some(flag)) => flag.clone(),
                (Some(Value::String(text)), _) => text.clone(),
                (Some(other), _) => other.to_string(),
            };
            if is_argument && text.contains('\0') {
                return Err(format!("`{name}` must not have a NUL character"));
            }
            if word.is_empty() && !allows_dash {
                leader = Some(name);
            }
            word.push_str(&text);
        }
        match leader {
            Some(name) if is_argument && word.starts_with('-') => Err(format!(
                "`{name}` must not start with `-`, which the command would take for an option"
            )),
            _ => Ok(Some(word)),
        }
    }
}

/// Refuses a value in the code that an interpreter is given, also behind `env`, `sudo` and the like.
fn check_code(
    config: &CommandConfig,
    parse: impl Fn(&str) -> Result<Word, Mistake>,
) -> Result<(), Mistake> {
    let letters_for = |word: &str| {
        let stem = Path::new(word).file_stem()?.to_str()?;
        let name = stem.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
        INTERPRETERS.iter().find(|(names, _)| names.contains(&name)).map(|(_, letters)| *letters)
    };
    let words: Vec<_> = config.command.iter().flat_map(|group| &group.0).collect();
    let is_wrapped = WRAPPERS.iter().any(|wrapper| Path::new(words[0]).ends_with(wrapper));
    let (mut letters, mut awaits_code) = (None, false);
    for text in words {
        let Some(code_letters) = letters else {
            letters = letters_for(text);
            if letters.is_none() && !is_wrapped {
                break;
            }
            continue;
        };
        let is_option = text.starts_with('-');
        let option = text.split(['=', '{', ' ']).next().unwrap_or_default();
        awaits_code |= match option.strip_prefix("--") {
            Some(long) => ["eval", "print", "command"].contains(&long),
            None => is_option && option.contains(|letter| code_letters.contains(letter)),
        };
        if awaits_code && parse(text)?.names().next().is_some() {
            let advice = "a shell or an interpreter would run this value as code: give it after the \
                script, and write \"$1\" or the like in the script";
            return Err(Mistake::at(&["command"], advice));
        }
        // What follows the code, or a script's file, is the script's own.
        let is_a_file = Path::new(text).extension().is_some() && !text.contains('{');
        if !is_option && (awaits_code || is_a_file) || text == "-m" && !awaits_code {
            break;
        }
    }
    Ok(())
}

fn enclosed<'a>(text: &'a str, open: &str, close: &str) -> Option<(&'a str, &'a str)> {
    let (name, after) = text.strip_prefix(open)?.split_once(close)?;
    let is_name = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|it| it.is_alphanumeric() || "_-".contains(it));
    is_name.then_some((name, after))
}

impl Template {
    /// The program, and the template of its arguments.
    pub(super) fn parse(config: &CommandConfig) -> Result<(&str, Self), Mistake> {
        let parameters = &config.parameters;
        let wrong = |message: &str| Mistake::at(&["command"], message);
        let parse = |text: &str| Word::parse(text, parameters).map_err(|why| wrong(&why));
        let program = match config.command.first().map(|first| &first.0[..]) {
            Some([program]) if parse(program)?.names().next().is_none() => program,
            _ => return Err(wrong("the first word must be a program, with no placeholder")),
        };
        check_code(config, parse)?;
        let mut groups = Vec::new();
        for texts in &config.command[1..] {
            let group = texts.0.iter().map(|text| parse(text)).collect::<Result<Vec<_>, _>>()?;
            for (text, word) in texts.0.iter().zip(&group) {
                if word.names_an_option() {
                    return Err(wrong(&format!("in {text:?}, a value would name an option")));
                }
            }
            let names = group.iter().flat_map(Word::names);
            if names.filter(|name| parameters[*name].list).count() > 1 {
                return Err(wrong("a word or a group can hold only one list"));
            }
            groups.push(group);
        }
        let stdin = config.stdin.as_ref().map(|text| Word::parse(text, parameters)).transpose();
        let stdin = stdin.map_err(|message| Mistake::at(&["stdin"], message))?;
        if stdin.iter().flat_map(Word::names).any(|name| parameters[name].list) {
            return Err(Mistake::at(&["stdin"], "a list cannot go here"));
        }
        let used: Vec<_> = groups.iter().flatten().chain(&stdin).flat_map(Word::names).collect();
        match parameters.keys().find(|name| !used.contains(&name.as_str())) {
            Some(name) => {
                Err(Mistake::at(&["parameters", name], format!("the command has no {{{name}}}")))
            }
            None => Ok((program, Self { groups, stdin })),
        }
    }

    /// A group that holds a list is repeated for each of its items.
    pub(super) fn arguments(&self, values: &JsonObject) -> Result<Vec<String>, String> {
        let mut arguments = Vec::new();
        for group in &self.groups {
            let list = group.iter().flat_map(Word::names).find_map(|it| values.get(it)?.as_array());
            for item in 0..list.map_or(1, Vec::len) {
                let words = group.iter().map(|word| word.fill(values, item, true));
                arguments.extend(words.collect::<Result<Option<Vec<_>>, _>>()?.unwrap_or_default());
            }
        }
        Ok(arguments)
    }
}
