//! The Host and Origin checks, which keep web pages away from a local server.

use std::net::{IpAddr, SocketAddr};

use callboard_protocol::excerpt;
use http::header::{HOST, ORIGIN};
use http::request::Parts;

use crate::settings::Settings;

pub(crate) struct Guard {
    bound_to: IpAddr,
    hosts: Vec<String>,
    origins: Vec<String>,
    /// Allowed hosts as clients usually spell them, which need no parsing.
    usual: Vec<String>,
}

impl Guard {
    pub(crate) fn new(settings: &Settings, bound_to: SocketAddr) -> Self {
        let (mut hosts, origins) = (settings.allowed_host.clone(), settings.allowed_origin.clone());
        hosts.extend(public_host(settings));
        let mut usual = vec![bound_to.to_string(), format!("localhost:{}", bound_to.port())];
        usual.extend(hosts.iter().cloned());
        let guard = Self { bound_to: bound_to.ip(), hosts, origins, usual: Vec::new() };
        usual.retain(|host| guard.allows_host(host));
        Self { usual, ..guard }
    }

    /// On refusal, names the flag that would allow the request.
    pub(crate) fn check(&self, head: &Parts) -> Result<(), String> {
        self.check_host(head)?;
        for origin in head.headers.get_all(ORIGIN) {
            let origin = String::from_utf8_lossy(origin.as_bytes());
            if !self.allows_origin(&origin) {
                let origin = excerpt(&origin);
                return Err(format!(
                    "The origin {origin:?} is not allowed: add it with --allowed-origin"
                ));
            }
        }
        Ok(())
    }

    fn check_host(&self, head: &Parts) -> Result<(), String> {
        let in_target = head.uri.authority().map(|authority| authority.as_str().as_bytes());
        let mut hosts =
            head.headers.get_all(HOST).iter().map(|host| host.as_bytes()).chain(in_target);
        let first = hosts.next().ok_or("The request has no Host header")?;
        let is_refused = |host: &&[u8]| {
            !self.usual.iter().any(|usual| usual.as_bytes() == *host)
                && !str::from_utf8(host).is_ok_and(|it| self.allows_host(it))
        };
        match [first].into_iter().chain(hosts).find(is_refused) {
            None => Ok(()),
            Some(host) => Err(format!(
                "The host {:?} is not allowed: add it with --allowed-host",
                excerpt(&String::from_utf8_lossy(host)),
            )),
        }
    }

    fn allows_host(&self, host: &str) -> bool {
        let Some(site) = Site::parse(host) else { return false };
        site.is_loopback()
            || site.name.parse() == Ok(self.bound_to) && !self.bound_to.is_unspecified()
            || self
                .hosts
                .iter()
                .filter_map(|rule| Site::parse(rule))
                .any(|rule| rule.covers_host(&site))
    }

    fn allows_origin(&self, origin: &str) -> bool {
        let site = Site::parse(origin).filter(|site| site.scheme.is_some());
        site.as_ref().is_some_and(Site::is_loopback)
            || self.origins.iter().any(|rule| {
                let covers = |(rule, site): (Site<'_>, &Site<'_>)| rule.covers_origin(site);
                rule == "*"
                    || rule == origin
                    || Site::parse(rule).zip(site.as_ref()).is_some_and(covers)
            })
    }
}

fn public_host(settings: &Settings) -> Option<String> {
    Some(settings.public_url.as_ref()?.parse::<http::Uri>().ok()?.host()?.into())
}

/// A setting that names a host which is not this machine.
pub(crate) fn sign_of_a_proxy(settings: &Settings) -> Option<String> {
    // RFC 6761 keeps all of `.localhost` on loopback.
    let is_local = |site: Site<'_>| {
        site.is_loopback() || site.name.to_ascii_lowercase().ends_with(".localhost")
    };
    let public = public_host(settings).map(|host| ("--public-url's host", host));
    let allowed = settings.allowed_host.iter().map(|host| ("--allowed-host", host.clone()));
    let found = public
        .into_iter()
        .chain(allowed)
        .find(|(_, host)| !Site::parse(host).is_some_and(is_local));
    found.map(|(flag, host)| format!("{flag} {host}"))
}

/// A host or an origin, or a rule that allows some.
struct Site<'a> {
    scheme: Option<&'a str>,
    name: &'a str,
    port: Option<&'a str>,
}

impl<'a> Site<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim().trim_end_matches('/');
        let (scheme, authority) =
            text.split_once("://").map_or((None, text), |(s, a)| (Some(s), a));
        let (name, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((name, port)) => (name, Some(port).filter(|port| !port.is_empty())),
            None => (authority, None),
        };
        let name = name.trim_start_matches('[').trim_end_matches([']', '.']);
        let is_plain = name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-._:*".contains(&byte))
            && port
                .is_none_or(|port| port == "*" || port.bytes().all(|byte| byte.is_ascii_digit()));
        is_plain.then_some(Self { scheme, name, port })
    }

    fn is_loopback(&self) -> bool {
        self.name.eq_ignore_ascii_case("localhost")
            || self.name.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
    }

    fn covers_name(&self, other: &Self) -> bool {
        match self.name.strip_prefix('*').filter(|rest| rest.is_empty() || rest.starts_with('.')) {
            Some(suffix) => other.name.to_ascii_lowercase().ends_with(&suffix.to_ascii_lowercase()),
            None => self.name.eq_ignore_ascii_case(other.name),
        }
    }

    /// A rule with no port allows any. A Host with no port stands for the default ones.
    fn covers_host(&self, host: &Self) -> bool {
        self.covers_name(host)
            && match (self.port, host.port) {
                (None | Some("*"), _) | (Some("80" | "443"), None) => true,
                (rule, port) => rule == port,
            }
    }

    /// Another port is another origin, so a rule with no port allows only the default one.
    fn covers_origin(&self, origin: &Self) -> bool {
        let scheme = origin.scheme.unwrap_or_default();
        let default_port = if scheme.eq_ignore_ascii_case("http") { "80" } else { "443" };
        let port = |site: &Self| site.port.unwrap_or(default_port);
        self.scheme.is_none_or(|rule| rule.eq_ignore_ascii_case(scheme))
            && self.covers_name(origin)
            && (self.port == Some("*") || port(self) == port(origin))
    }
}
