//! Which scopes include which others.

use crate::caller::{Claims, check_scope};

pub(super) struct Hierarchy(Vec<(String, String)>);

impl Hierarchy {
    pub(super) fn parse(rules: &[String]) -> Result<Self, String> {
        let parse = |rule: &String| {
            let (wide, narrow) =
                rule.split_once('=').ok_or("--scope-implies is written as admin=write")?;
            let [wide, narrow] = [wide, narrow].map(str::trim);
            check_scope(wide).and(check_scope(narrow)).map(|()| (wide.into(), narrow.into()))
        };
        rules.iter().map(parse).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn widen(&self, mut claims: Claims) -> Claims {
        while let Some((_, implied)) =
            self.0.iter().find(|(wide, narrow)| claims.has_scope(wide) && !claims.has_scope(narrow))
        {
            claims = claims.with_scopes([implied]);
        }
        claims
    }
}
