//! What tells a client how to get a token: the resource's metadata, and `WWW-Authenticate`.

use std::collections::BTreeSet;

use http::{HeaderValue, Uri};
use serde_json::{Value, json};

use crate::runtime::Runtime;
use crate::settings::Settings;

pub(crate) const METADATA_PATH: &str = ".well-known/oauth-protected-resource";

/// RFC 9728. There is none without an issuer.
pub(super) fn resource_metadata(runtime: &Runtime) -> Option<Value> {
    let (settings, about) = (&runtime.settings, &runtime.responder.implementation);
    let mut metadata = json!({
        "resource": settings.public_url.as_ref()?,
        "authorization_servers": [settings.auth_issuer.as_ref()?],
        "bearer_methods_supported": ["header"],
        "resource_name": about.title.as_ref().unwrap_or(&about.name),
    });
    let scopes = scopes_to_ask_for(runtime);
    if !scopes.is_empty() {
        metadata["scopes_supported"] = scopes.into();
    }
    Some(metadata)
}

/// A client can ask for more later only if it is shown what it cannot yet call.
pub(super) fn scopes_to_ask_for(Runtime { settings, catalog, .. }: &Runtime) -> Vec<String> {
    let mut scopes: BTreeSet<_> = settings.auth_scope.iter().cloned().collect();
    if !settings.list_forbidden {
        scopes.extend(catalog.all().iter().flat_map(|entry| entry.scopes.clone()));
    }
    scopes.remove("offline_access");
    scopes.into_iter().collect()
}

pub(super) fn challenge(
    settings: &Settings,
    error: Option<(&str, &str)>,
    scopes: &[String],
) -> HeaderValue {
    let mut parameters = Vec::new();
    if let Some((code, description)) = error {
        parameters.extend([("error", code.into()), ("error_description", description.into())]);
    }
    let url = settings.public_url.as_ref().filter(|_| settings.auth_issuer.is_some());
    match url.and_then(|url| url.parse::<Uri>().ok()) {
        Some(url) => {
            let (scheme, path) =
                (url.scheme_str().unwrap_or_default(), url.path().trim_end_matches('/'));
            let host = url.authority().map_or("", |host| host.as_str());
            parameters
                .push(("resource_metadata", format!("{scheme}://{host}/{METADATA_PATH}{path}")));
        }
        None => parameters.push(("realm", "mcp".into())),
    }
    parameters.extend((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))));
    let quote = |(name, value): &(&str, String)| {
        let is_plain = |letter: &char| matches!(letter, ' '..='~') && !"\"\\".contains(*letter);
        format!("{name}=\"{}\"", value.chars().filter(is_plain).collect::<String>())
    };
    let parameters: Vec<_> = parameters.iter().map(quote).collect();
    HeaderValue::try_from(format!("Bearer {}", parameters.join(", ")))
        .expect("it is printable ASCII")
}
