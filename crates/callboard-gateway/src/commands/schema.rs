//! A parameter's JSON Schema.

use serde_json::{Number, Value, json};

use crate::config::{Kind, Mistake, Parameter, without_nulls};

pub(super) fn schema_of(parameter: &Parameter) -> Result<Value, Mistake> {
    let Parameter { kind, choices, min, max, pattern, .. } = parameter;
    let has_type = |value: &Value| match kind {
        Kind::String => value.is_string(),
        Kind::Integer => value.is_i64() || value.is_u64(),
        Kind::Number => value.is_number(),
        Kind::Boolean => value.is_boolean(),
    };
    let [least, most] = [(min, f64::MIN), (max, f64::MAX)]
        .map(|(bound, none)| bound.as_ref().and_then(Number::as_f64).unwrap_or(none));
    if least > most {
        return Err(Mistake::at(&["max"], "this is less than `min`"));
    }
    let fits = |value: &Value| {
        has_type(value)
            && choices.iter().all(|all| all.contains(value))
            && value.as_f64().is_none_or(|number| (least..=most).contains(&number))
    };
    let default_fits = parameter.default.iter().all(|default| match default.as_array() {
        Some(items) => parameter.list && items.iter().all(fits),
        None => !parameter.list && fits(default),
    });
    let is_numeric = matches!(kind, Kind::Integer | Kind::Number);
    let rules = [
        ("choices", choices.iter().flatten().all(has_type)),
        ("default", default_fits),
        ("min", min.is_none() || is_numeric),
        ("max", max.is_none() || is_numeric),
        ("pattern", pattern.is_none() || *kind == Kind::String),
        ("flag", parameter.flag.is_none() || *kind == Kind::Boolean),
    ];
    if let Some((key, _)) = rules.into_iter().find(|(_, is_kept)| !is_kept) {
        return Err(Mistake::at(
            &[key],
            "this does not fit the parameter's type, bounds or choices",
        ));
    }
    let one = json!({
        "type": kind, "enum": choices, "minimum": min, "maximum": max, "pattern": pattern,
    });
    let mut schema = match parameter.list {
        true => json!({ "type": "array", "items": without_nulls(one) }),
        false => one,
    };
    schema["description"] = json!(parameter.description);
    schema["default"] = json!(parameter.default);
    Ok(without_nulls(schema))
}
