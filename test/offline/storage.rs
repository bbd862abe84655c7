//! How commands reach a bucket. The storage, the proxy and the metadata service are mocks on loopback.

use std::process::Command;

use serde_json::json;

use crate::mock::{Mock, reply};

const KEYS: [(&str, &str); 2] = [("AWS_ACCESS_KEY_ID", "static-id"), ("AWS_SECRET_ACCESS_KEY", "secret")];
/// For one command: of the backups, and of the change log.
const LISTINGS: usize = 2;

fn empty_bucket() -> Mock {
    Mock::start(|_| reply(200, "", "<ListBucketResult></ListBucketResult>"))
}

fn metadata_service() -> Mock {
    let keys = json!({"AccessKeyId": "role-id", "SecretAccessKey": "s", "Token": "role-token", "Expiration": "2999-01-01T00:00:00Z"});
    Mock::start(move |head| match head.split(' ').nth(1).unwrap() {
        "/latest/api/token" => reply(200, "", "session"),
        "/latest/meta-data/iam/security-credentials/" => reply(200, "", "node"),
        "/latest/meta-data/iam/security-credentials/node" => reply(200, "", &keys.to_string()),
        _ => reply(404, "", ""),
    })
}

/// The error is what it printed.
fn list(endpoint: &str, metadata: &Mock, flags: &[&str], env: &[(&str, &str)]) -> Result<(), String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_etcd-warden"));
    command.args(["backup", "list", "--from", "s3://b", "--s3-endpoint", endpoint]).args(flags);
    command.env_clear().env("AWS_EC2_METADATA_SERVICE_ENDPOINT", &metadata.url).envs(env.iter().copied());
    let output = command.output().unwrap();
    output.status.success().then_some(()).ok_or_else(|| String::from_utf8(output.stderr).unwrap())
}

#[test]
fn the_metadata_service_is_asked_only_on_request() {
    let (bucket, metadata) = (empty_bucket(), metadata_service());
    assert!(list(&bucket.url, &metadata, &[], &[]).unwrap_err().contains("AWS_ACCESS_KEY_ID"));
    list(&bucket.url, &metadata, &[], &KEYS).unwrap();
    assert_eq!(metadata.asked(), [""; 0]);

    list(&bucket.url, &metadata, &["--s3-instance-role"], &KEYS).unwrap();
    let asked = bucket.asked();
    let has_role = |head: &String| head.contains("Credential=role-id/") && head.contains("security-token: role-token");
    assert!(asked[..LISTINGS].iter().all(|head| head.contains("Credential=static-id/")), "{asked:?}");
    assert!(asked.len() == 2 * LISTINGS && asked[LISTINGS..].iter().all(has_role), "{asked:?}");
}

#[test]
fn a_machine_without_a_role_is_told_so() {
    let metadata = Mock::start(|head| reply(if head.starts_with("PUT") { 200 } else { 404 }, "", ""));
    let refusal = list(&empty_bucket().url, &metadata, &["--s3-instance-role"], &[]).unwrap_err();
    assert!(refusal.contains("check that this machine has an instance role"), "{refusal}");
}

#[test]
fn a_proxy_carries_the_storages_requests_and_never_the_metadata_services() {
    let (bucket, proxy, metadata) = (empty_bucket(), empty_bucket(), metadata_service());
    let login = [("S3_PROXY_USERNAME", "me"), ("S3_PROXY_PASSWORD", "p@ss:%41/")];
    list(&bucket.url, &metadata, &["--s3-instance-role", "--s3-proxy", &proxy.url], &login).unwrap();
    list(&bucket.url, &metadata, &["--s3-instance-role"], &[("HTTP_PROXY", &proxy.url)]).unwrap();
    let asked = proxy.asked();
    assert_eq!((asked.len(), bucket.asked().len(), metadata.asked().len()), (2 * LISTINGS, 0, 6));
    assert!(asked.iter().all(|head| head.starts_with(&format!("GET {}/b?", bucket.url))), "{asked:?}");
    assert!(asked[0].contains("proxy-authorization: Basic bWU6cEBzczolNDEv"), "{asked:?}");
}

#[test]
fn a_proxys_password_is_never_printed() {
    let (bucket, proxy, metadata) = (empty_bucket(), Mock::start(|_| reply(407, "", "me:HUSH")), metadata_service());
    let env = [&KEYS[..], &[("S3_PROXY_USERNAME", "me"), ("S3_PROXY_PASSWORD", "HUSH")]].concat();
    let with_login = proxy.url.replace("//", "//me:HUSH@");
    for (endpoint, proxy) in
        [(&bucket.url, &proxy.url), (&bucket.url.replace("http", "https"), &proxy.url), (&bucket.url, &with_login)]
    {
        let refusal = list(endpoint, &metadata, &["--s3-proxy", proxy], &env).unwrap_err();
        assert!(refusal.contains("S3_PROXY_PASSWORD") && !refusal.contains("HUSH"), "{refusal}");
    }
}
