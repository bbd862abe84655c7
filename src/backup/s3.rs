//! The client for a bucket, and what its errors mean.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredentialProvider, Checksum};
use object_store::{BackoffConfig, Certificate, ClientOptions, RetryConfig};
use url::Url;

use crate::settings::upkeep::S3;
use crate::wire::keys::Keys;

/// A part of an upload has 8 MiB, so this allows for a link of 100 KiB a second.
const SILENT_FOR: Duration = Duration::from_secs(90);
/// A mistake in the endpoint should show soon, and another node may reach the storage.
const RETRY_FOR: Duration = Duration::from_secs(15);
/// Outlasts a restart of the storage, and ends before the operator calls off a job that gets no further.
const RETRY_TRANSFER_FOR: Duration = Duration::from_secs(90);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const METADATA_ENDPOINT: &str = "http://169.254.169.254";
const METADATA_WITHIN: Duration = Duration::from_secs(5);

pub struct Clients {
    pub store: AmazonS3,
    /// For a transfer that has begun, which a failure would waste.
    pub patient: AmazonS3,
}

pub fn connect(s3: &S3, keys: &Keys) -> Result<Clients> {
    let is_path_style = s3.path_style.unwrap_or(s3.endpoint.is_some());
    let mut builder = AmazonS3Builder::new()
        .with_bucket_name(&s3.bucket)
        .with_region(s3.region.as_deref().unwrap_or("us-east-1"))
        .with_virtual_hosted_style_request(!is_path_style)
        .with_disable_bulk_delete(true)
        .with_client_options(options(s3, keys)?);
    // It always gets credentials, since without any it would ask the metadata address by itself.
    if s3.instance_role {
        builder = builder.with_credentials(instance_role(s3)?);
    } else {
        ensure!(!keys.id.is_empty(), "the storage has no keys; set spec.backup.s3.secretName");
        builder = builder.with_access_key_id(&keys.id).with_secret_access_key(&keys.secret);
    }
    if let Some(session) = &keys.session {
        builder = builder.with_token(session);
    }
    if s3.sends_checksum() {
        builder = builder.with_checksum_algorithm(Checksum::SHA256);
    }
    if let Some(endpoint) = s3.endpoint.as_deref().map(|url| url.trim_end_matches('/')) {
        let in_host = endpoint.replacen("://", &format!("://{}.", s3.bucket), 1);
        builder = builder.with_endpoint(if is_path_style { endpoint } else { &in_host });
    }
    let build = |time| builder.clone().with_retry(retry_for(time)).build();
    Ok(Clients { store: build(RETRY_FOR)?, patient: build(RETRY_TRANSFER_FOR)? })
}

fn retry_for(time: Duration) -> RetryConfig {
    let backoff = BackoffConfig { init_backoff: Duration::from_millis(250), max_backoff: LONGEST_PAUSE, base: 3.0 };
    RetryConfig { backoff, max_retries: usize::MAX, retry_timeout: time }
}

fn options(s3: &S3, keys: &Keys) -> Result<ClientOptions> {
    let mut options = ClientOptions::new().with_allow_http(true).with_timeout_disabled().with_read_timeout(SILENT_FOR);
    if let Some(pem) = &keys.ca {
        let roots = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|roots| !roots.is_empty());
        for root in roots.context("the storage's CA holds no certificate; give it in PEM")? {
            options = options.with_root_certificate(root);
        }
    }
    let Some(proxy) = &s3.proxy else { return Ok(options) };
    let mut proxy: Url = proxy.parse()?;
    if let Some((user, password)) = &keys.proxy_login {
        // A URL escapes all else by itself.
        let [user, password] = [user, password].map(|text| text.replace('%', "%25"));
        proxy
            .set_username(&user)
            .and(proxy.set_password(Some(&password)))
            .ok()
            .context("the proxy's URL has no host")?;
    }
    Ok(options.with_proxy_url(proxy))
}

/// It has a client of its own, since a proxy would read the keys, or answer with those of its own machine.
fn instance_role(s3: &S3) -> Result<AwsCredentialProvider> {
    let endpoint: Url = s3.metadata_endpoint.as_deref().unwrap_or(METADATA_ENDPOINT).parse()?;
    let host = endpoint.host_str().unwrap_or_default().trim_matches(['[', ']']);
    // Only naming a proxy turns off those in the environment. This one is excluded, and so never used.
    let direct = ClientOptions::new().with_proxy_url(endpoint.as_str()).with_proxy_excludes(host);
    let builder = AmazonS3Builder::new()
        .with_bucket_name(&s3.bucket)
        .with_metadata_endpoint(endpoint.as_str().trim_end_matches('/'))
        .with_client_options(direct.with_timeout(METADATA_WITHIN))
        .with_retry(retry_for(METADATA_WITHIN));
    Ok(builder.build()?.credentials().clone())
}

/// The client repeats each cause in the one around it, and quotes whole replies.
pub fn refusal(error: object_store::Error) -> anyhow::Error {
    let error = anyhow::Error::from(error);
    anyhow!(explain(&format!("{error:#}"), &error.root_cause().to_string()))
}

fn explain(text: &str, cause: &str) -> String {
    let says = |words: &[&str]| words.iter().any(|word| text.to_lowercase().contains(word));
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map(|(code, _)| code);
    match code {
        _ if says(&["/latest/api/token", "/latest/meta-data/"]) => format!(
            "the metadata service gives no keys ({cause:.100}); check that this machine has an instance role, or give it keys"
        ),
        // A proxy's own page may quote the login.
        _ if says(&["proxy authentication required", "proxy authorization required"]) => {
            "the proxy wants another login; check S3_PROXY_USERNAME and S3_PROXY_PASSWORD".into()
        }
        Some(code) if says(&["content-md5"]) => {
            format!("the storage answers {code}, and wants a checksum; set spec.backup.s3.checksum to true")
        }
        Some(code) if says(&["checksum"]) && code != "SignatureDoesNotMatch" => {
            format!("the storage answers {code} to a checksum; if it takes none, set spec.backup.s3.checksum to false")
        }
        Some(code) => format!("the storage answers {code}; check the bucket, the keys and their rights"),
        None => format!("{cause:.300}; check the storage's endpoint and CA, any proxy, and that it is up"),
    }
}
