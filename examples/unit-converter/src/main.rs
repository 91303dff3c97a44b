//! Converts lengths and masses: one tool, one resource and one prompt.

#[cfg(test)]
mod tests;
mod units;

use callboard::prelude::*;
use units::Unit;

/// Express a length or a mass in another unit of the same kind.
#[tool]
async fn convert(value: f64, from_unit: Unit, to_unit: Unit) -> Result<f64, ToolError> {
    units::convert(value, from_unit, to_unit)
}

/// The units that `convert` takes, one line for each kind.
#[resource("units://all")]
async fn list_units() -> String {
    units::by_kind()
}

/// Have the model put a recipe into metric measures.
#[prompt]
async fn recipe_to_metric(recipe: String) -> String {
    format!("Use the convert tool to give each amount in this recipe in metric units:\n\n{recipe}")
}

fn server() -> Server {
    Server::new("unit-converter").tool(convert).resource(list_units).prompt(recipe_to_metric)
}

fn main() -> ExitCode {
    server().run()
}
