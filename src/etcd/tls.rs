//! The member's certificates, read afresh for each connection so that renewed ones are used.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result};
use etcd_client::{Certificate, Identity, TlsOptions};
use rustls::client::WantsClientCert;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, DistinguishedName, RootCertStore,
    ServerConfig, SignatureScheme, WantsVerifier,
};

use crate::settings::base::host_path;
use crate::settings::config::MemberConfig;

/// Paths on the node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Credentials {
    ca: Option<String>,
    identity: Option<(String, String)>,
}

fn read(path: &str) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {path}"))
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>> {
    Ok(ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?)
}

impl Credentials {
    pub fn of(config: &MemberConfig) -> Self {
        let tls = config.client_tls();
        let on_host = |path: Option<String>| host_path(&config.volumes, &path?);
        Self { ca: on_host(tls.ca), identity: on_host(tls.cert).zip(on_host(tls.key)) }
    }

    /// `None` unless every file that is named is on the node.
    pub fn in_files(ca: Option<String>, identity: Option<(String, String)>) -> Option<Self> {
        let is_there = |path: &String| fs::metadata(path).is_ok();
        let has_identity = identity.as_ref().is_none_or(|(cert, key)| is_there(cert) && is_there(key));
        (has_identity && ca.as_ref().is_some_and(is_there)).then_some(Self { ca, identity })
    }

    pub fn ca(&self) -> Result<Vec<u8>> {
        read(self.ca.as_ref().context("etcd has no trusted-ca-file to check its certificate against")?)
    }

    pub fn for_grpc(&self) -> Result<TlsOptions> {
        let options = TlsOptions::new().ca_certificate(Certificate::from_pem(self.ca()?));
        Ok(match &self.identity {
            Some((cert, key)) => options.identity(Identity::from_pem(read(cert)?, read(key)?)),
            None => options,
        })
    }

    pub fn for_rustls(&self) -> Result<ClientConfig> {
        as_client(builder()?.with_root_certificates(roots(&self.ca()?)), self.identity.clone())
    }
}

fn roots(cas: &[u8]) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(cas).flatten());
    roots
}

/// For learning whose a server is, with no certificate of our own.
pub fn trusting(cas: &[u8]) -> Result<ClientConfig> {
    as_client(builder()?.with_root_certificates(roots(cas)), None)
}

fn as_client(
    builder: ConfigBuilder<ClientConfig, WantsClientCert>,
    identity: Option<(String, String)>,
) -> Result<ClientConfig> {
    let Some((cert, key)) = identity else { return Ok(builder.with_no_client_auth()) };
    Ok(builder.with_client_auth_cert(chain_in(&cert)?, key_in(&key)?)?)
}

fn chain_in(file: &str) -> Result<Vec<CertificateDer<'static>>> {
    Ok(CertificateDer::pem_slice_iter(&read(file)?).flatten().collect())
}

fn key_in(file: &str) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(&read(file)?).ok().with_context(|| format!("{file} holds no key"))
}

/// A server with the certificate and key in these files, which lets in this one client.
pub fn server_for(client: &Credentials, (cert, key): &(String, String)) -> Result<ServerConfig> {
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let builder = match &client.identity {
        Some((file, _)) => builder.with_client_cert_verifier(Arc::new(OneClient(file.clone(), provider()))),
        None => builder.with_no_client_auth(),
    };
    Ok(builder.with_single_cert(chain_in(cert)?, key_in(key)?)?)
}

/// Whoever has the key of the certificate that is in this file now. Whether that is valid is for etcd to say.
#[derive(Debug)]
struct OneClient(String, Arc<CryptoProvider>);

impl ClientCertVerifier for OneClient {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        shown: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        let is_same = chain_in(&self.0).is_ok_and(|chain| chain.first() == Some(shown));
        is_same.then(ClientCertVerified::assertion).ok_or(CertificateError::ApplicationVerificationFailure.into())
    }

    fn verify_tls12_signature(&self, text: &[u8], by: &CertificateDer<'_>, signed: &DigitallySignedStruct) -> Signed {
        verify_tls12_signature(text, by, signed, &self.1.signature_verification_algorithms)
    }

    fn verify_tls13_signature(&self, text: &[u8], by: &CertificateDer<'_>, signed: &DigitallySignedStruct) -> Signed {
        verify_tls13_signature(text, by, signed, &self.1.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.signature_verification_algorithms.supported_schemes()
    }
}

/// For asking a process on this node whether it is ready, as the kubelet's probes do. Nothing secret is sent.
pub fn unverified() -> Result<ClientConfig> {
    unverified_as(None)
}

/// The same, with the files of a certificate and its key.
pub fn unverified_as(identity: Option<(String, String)>) -> Result<ClientConfig> {
    as_client(builder()?.dangerous().with_custom_certificate_verifier(Arc::new(Unverified)), identity)
}

#[derive(Debug)]
struct Unverified;

type Signed = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for Unverified {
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

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer<'_>, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer<'_>, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
