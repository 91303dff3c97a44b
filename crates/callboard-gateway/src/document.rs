//! Configuration files, as people's editors save them.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use jsonc_parser::errors::ParseError;

/// Comments and trailing commas, but nothing that leaves the meaning to a guess.
pub const JSON_AS_SAVED: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_extended_string_escapes: false,
    allow_non_finite_numbers: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
};

pub struct Document {
    pub path: PathBuf,
    pub text: String,
}

impl Document {
    /// Reads UTF-8, or the UTF-16 that a byte-order mark announces.
    pub fn read(path: &Path) -> Result<Self, String> {
        let bytes = std::fs::read(path)
            .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let document = Self { path: path.into(), text: text.into_owned() };
        match document.text.find(['\u{fffd}', '\0']) {
            place if is_malformed || document.text.contains('\0') => {
                Err(document.fault(place, "this is not UTF-8: save the file as UTF-8"))
            }
            _ => Ok(document),
        }
    }

    /// A message that starts with the file, and with the line if the byte `offset` is known.
    pub fn fault(&self, offset: Option<usize>, message: impl Display) -> String {
        let before = offset.and_then(|offset| self.text.get(..offset));
        let line = before.map(|before| format!(":{}", before.matches('\n').count() + 1));
        format!("{}{}: {message}", self.path.display(), line.unwrap_or_default())
    }

    pub fn json_fault(&self, error: &ParseError) -> String {
        self.fault(Some(error.range().start), error.kind())
    }

    pub fn toml(&self) -> Result<toml_edit::Document<String>, String> {
        toml_edit::Document::parse(self.text.clone())
            .map_err(|error| self.fault(error.span().map(|span| span.start), error.message()))
    }
}
