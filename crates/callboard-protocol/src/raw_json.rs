//! JSON that is already serialized.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// A value as JSON text. serde_json's own `RawValue` would parse what it has just written.
#[derive(Clone, Debug)]
pub struct RawJson(String);

impl RawJson {
    /// Serializes a value.
    pub fn of(value: &impl Serialize) -> serde_json::Result<Self> {
        serde_json::to_string(value).map(Self)
    }

    /// A copy of some JSON.
    #[doc(hidden)]
    pub fn copy_of(json: crate::Raw<'_>) -> Self {
        Self(json.get().into())
    }

    /// `{}`.
    #[doc(hidden)]
    pub fn empty_object() -> Self {
        Self("{}".into())
    }

    /// The text.
    pub fn get(&self) -> &str {
        &self.0
    }
}

impl Serialize for RawJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(&self.0).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for RawJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|raw| Self(Box::<str>::from(raw).into()))
    }
}
