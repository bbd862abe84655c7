//! Transfers to and from a mock of a bucket, on loopback.

#[path = "../../test/offline/mock.rs"]
mod mock;

use std::io::{Read, Write};

use self::mock::{Mock, reply};
use super::blocking;
use super::sink::Sink;
use super::store::BackupStore;
use crate::api::backup::Description;
use crate::settings::upkeep::S3;
use crate::wire::keys::Keys;

const FILE: &str = "etag: \"1\"\r\nlast-modified: Fri, 01 Jan 2027 00:00:00 GMT\r\n";

fn store(mock: &Mock, checksum: Option<bool>) -> BackupStore {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let s3 = S3 { bucket: "b".into(), endpoint: Some(mock.url.clone()), checksum, ..S3::default() };
    BackupStore::bucket(&s3, &Keys { id: "id".into(), secret: "secret".into(), ..Keys::default() }).unwrap()
}

fn accept(head: &str) -> String {
    reply(200, FILE, if head.contains("?uploads") { "<R><UploadId>u</UploadId></R>" } else { "<R><ETag>1</ETag></R>" })
}

async fn upload(store: BackupStore) -> Result<(), String> {
    let work = move || {
        let mut sink = Sink::create(&store, "etcd-1.db", 0, 0)?;
        sink.write_all(b"snapshot")?;
        sink.finish()?;
        store.describe(&Description { name: "etcd-1.db".into(), ..Description::default() })
    };
    blocking(work).await.map_err(|error| format!("{error:#}"))
}

#[test]
fn a_checksum_is_the_default_only_on_aws() {
    let sends = |endpoint: Option<&str>| S3 { endpoint: endpoint.map(Into::into), ..S3::default() }.sends_checksum();
    let endpoints = [None, Some("https://s3.cn-north-1.amazonaws.com.cn"), Some("https://s3.example.com")];
    assert_eq!(endpoints.map(sends), [true, true, false]);
}

#[tokio::test]
async fn a_bucket_with_object_lock_takes_an_upload_with_a_checksum_and_the_refusal_says_so() {
    let refusal =
        "<Error><Code>InvalidRequest</Code><Message>Content-MD5 OR x-amz-checksum- is required</Message></Error>";
    let locked = Mock::start(|head| match head.starts_with("PUT") && !head.contains("x-amz-checksum-sha256: ") {
        true => reply(400, "", refusal),
        false => accept(head),
    });
    assert_eq!(upload(store(&locked, Some(true))).await, Ok(()));
    assert!(locked.asked()[0].contains("x-amz-checksum-algorithm: SHA256"));
    assert!(upload(store(&locked, None)).await.unwrap_err().ends_with("set spec.backup.s3.checksum to true"));
}

#[tokio::test]
async fn an_upload_outlasts_more_than_three_failures_in_a_row() {
    let mut failures = 0..5;
    let flaky = Mock::start(move |head| match head.contains("partNumber") && failures.next().is_some() {
        true => reply(503, "", "<Error><Code>SlowDown</Code></Error>"),
        false => accept(head),
    });
    assert_eq!(upload(store(&flaky, None)).await, Ok(()));
    assert_eq!(flaky.asked().iter().filter(|head| head.contains("partNumber")).count(), 6);
}

#[tokio::test]
async fn a_download_goes_on_from_where_it_broke_off_when_the_client_has_given_up() {
    let mut answers = [
        reply(200, FILE, "snapshot").replace("shot", ""),
        reply(400, "", ""),
        reply(206, &format!("{FILE}content-range: bytes 4-7/8\r\n"), "shot"),
    ]
    .into_iter();
    let bucket = Mock::start(move |_| answers.next().unwrap());
    let (store, mut text) = (store(&bucket, None), String::new());
    let read = blocking(move || Ok(store.open("etcd-1.db")?.unwrap().0.read_to_string(&mut text).map(|_| text)?));
    assert_eq!(read.await.unwrap(), "snapshot");
    let last = bucket.asked().pop().unwrap();
    assert!(last.contains("range: bytes=4-") && last.contains("if-match: \"1\""), "{last}");
}
