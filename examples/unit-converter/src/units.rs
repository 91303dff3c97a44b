use callboard::prelude::*;

#[data]
#[derive(Clone, Copy)]
#[serde(rename_all = "lowercase")]
#[rustfmt::skip]
pub(crate) enum Unit { Mm, Cm, M, Km, In, Ft, Mi, G, Kg, Oz, Lb }

/// In the order of `Unit`: its symbol, what it measures, and its size in metres or grams.
const UNITS: [(&str, &str, f64); 11] = [
    ("mm", "length", 0.001),
    ("cm", "length", 0.01),
    ("m", "length", 1.0),
    ("km", "length", 1000.0),
    ("in", "length", 0.0254),
    ("ft", "length", 0.3048),
    ("mi", "length", 1609.344),
    ("g", "mass", 1.0),
    ("kg", "mass", 1000.0),
    ("oz", "mass", 28.349523125),
    ("lb", "mass", 453.59237),
];

pub(crate) fn convert(value: f64, from: Unit, to: Unit) -> Result<f64, ToolError> {
    let (from, from_kind, from_size) = UNITS[from as usize];
    let (to, to_kind, to_size) = UNITS[to as usize];
    if from_kind != to_kind {
        return Err(ToolError::new(format!(
            "cannot convert {from_kind} ({from}) to {to_kind} ({to})"
        )));
    }
    let exact = value * from_size / to_size;
    // Six decimals hide the noise of binary fractions. A huge value has none to hide.
    Ok(if exact.abs() < 1e10 { (exact * 1e6).round() / 1e6 } else { exact })
}

pub(crate) fn by_kind() -> String {
    let line = |kind| {
        let symbols = UNITS.iter().filter(|unit| unit.1 == kind).map(|unit| unit.0);
        format!("{kind}: {}", symbols.collect::<Vec<_>>().join(", "))
    };
    ["length", "mass"].map(line).join("\n")
}
