//! Reading a `postgres://` URL, and the TLS that it asks for.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

/// How soon a peer that has vanished is noticed.
const SILENCE: Duration = Duration::from_secs(15);

pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    /// For messages, with no password.
    pub(super) name: String,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        // tokio-postgres knows neither `sslrootcert` nor the modes that verify.
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        // The rest of such a password would be taken for a host, and for a name that is logged.
        if base.matches('@').count() > 1 {
            return Err(
                "the PostgreSQL URL is invalid: write @ in a user or password as %40".into()
            );
        }
        let mut pairs: Vec<_> = query.split('&').filter(|pair| !pair.is_empty()).collect();
        let mut take = |name: &str| {
            let pair = pairs.extract_if(.., |pair| pair.starts_with(name)).last()?;
            Some(percent_decode_str(&pair[name.len()..]).decode_utf8_lossy().into_owned())
        };
        let (mode, roots) = (take("sslmode="), take("sslrootcert="));
        let mut config: Config = format!("{base}?{}", pairs.join("&"))
            .parse()
            .map_err(|error| format!("the PostgreSQL URL is invalid: {}", cause_of(&error)))?;
        if config.get_password().is_none()
            && let Ok(password) = std::env::var("PGPASSWORD")
        {
            config.password(password);
        }
        // Otherwise the first host would be used even once it is a standby.
        if config.get_hosts().len() > 1 && !query.contains("target_session_attrs=") {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        config.keepalives_idle(SILENCE).tcp_user_timeout(SILENCE);
        if config.get_application_name().is_none() {
            config.application_name("callboard");
        }

        let is_local = config.get_hosts().iter().all(is_this_machine)
            && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        let (mode, verifies) = match mode.as_deref() {
            None if is_local && roots.is_none() => (SslMode::Disable, false),
            None | Some("verify-full" | "verify-ca") => (SslMode::Require, true),
            Some("require") => (SslMode::Require, roots.is_some()),
            Some("prefer" | "allow") => (SslMode::Prefer, roots.is_some()),
            Some("disable") => (SslMode::Disable, false),
            Some(other) => return Err(format!("{other:?} is not an sslmode")),
        };
        config.ssl_mode(mode);
        let roots = verifies.then(|| trusted(roots.as_deref())).transpose()?;
        let name = format!("the PostgreSQL store {}", config.get_dbname().unwrap_or_default());
        Ok(Self { tls: tls(roots).map_err(|error| error.to_string())?, name, config })
    }
}

fn cause_of(error: &dyn std::error::Error) -> String {
    error.source().unwrap_or(error).to_string()
}

fn is_this_machine(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}

fn trusted(file: Option<&str>) -> Result<RootCertStore, String> {
    let certificates = match file.filter(|&file| file != "system") {
        Some(file) => (CertificateDer::pem_file_iter(file).and_then(Iterator::collect))
            .map_err(|error| format!("cannot read the sslrootcert {file}: {error}"))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Ok(roots)
}

fn tls(roots: Option<RootCertStore>) -> Result<MakeRustlsConnect, rustls::Error> {
    let provider = crypto::aws_lc_rs::default_provider();
    let anyone = Arc::new(Anyone(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?;
    let builder = match roots {
        Some(roots) => builder.with_root_certificates(roots),
        None => builder.dangerous().with_custom_certificate_verifier(anyone),
    };
    Ok(MakeRustlsConnect::new(builder.with_no_client_auth()))
}

/// For `sslmode=require`, which asks for encryption and not for proof of who is there.
#[derive(Debug)]
struct Anyone(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
