//! The unit converter's arithmetic and its resource.

use schemars::JsonSchema;
use serde::Deserialize;

pub const URI: &str = "units://all";
pub const NAME: &str = "list_units";
pub const LISTING: &str = "length: mm, cm, m, km, in, ft, mi\nmass: g, kg, oz, lb";

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Unit {
    Mm,
    Cm,
    M,
    Km,
    In,
    Ft,
    Mi,
    G,
    Kg,
    Oz,
    Lb,
}

#[derive(Debug, PartialEq)]
enum Kind {
    Length,
    Mass,
}

impl Unit {
    /// What the unit measures, and its size in metres or grams.
    fn definition(self) -> (Kind, f64) {
        match self {
            Self::Mm => (Kind::Length, 0.001),
            Self::Cm => (Kind::Length, 0.01),
            Self::M => (Kind::Length, 1.0),
            Self::Km => (Kind::Length, 1000.0),
            Self::In => (Kind::Length, 0.0254),
            Self::Ft => (Kind::Length, 0.3048),
            Self::Mi => (Kind::Length, 1609.344),
            Self::G => (Kind::Mass, 1.0),
            Self::Kg => (Kind::Mass, 1000.0),
            Self::Oz => (Kind::Mass, 28.349_523_125),
            Self::Lb => (Kind::Mass, 453.592_37),
        }
    }
}

/// Converts to six decimal places.
pub(crate) fn convert(value: f64, from: Unit, to: Unit) -> Result<f64, String> {
    let (from_kind, from_size) = from.definition();
    let (to_kind, to_size) = to.definition();
    if from_kind != to_kind {
        return Err(format!("cannot convert {from_kind:?} to {to_kind:?}"));
    }
    Ok((value * from_size / to_size * 1e6).round() / 1e6)
}
