//! Where backups are kept: a folder, or a folder in a bucket. A backup exists once its description does.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::StreamExt;
use hyper::body::Buf;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{Certificate, ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};

use super::wait;
use crate::api::backup::{Description, FORMAT_VERSION};
use crate::ids::NodeName;
use crate::node::disk;
use crate::node::keys::Keys;
use crate::settings::upkeep::S3;

pub const NAME_START: &str = "etcd-";
const DESCRIPTION_END: &str = ".json";
/// A part of an upload has 8 MiB, so this allows for a link of 100 KiB a second.
const SILENT_FOR: Duration = Duration::from_secs(90);
const RETRY_FOR: Duration = Duration::from_secs(15);

pub enum Shelf {
    Folder(PathBuf),
    Bucket { store: AmazonS3, url: String, prefix: String },
}

#[derive(Default)]
pub struct Listing {
    /// Oldest first.
    pub backups: Vec<Description>,
    /// Why some descriptions are not among them.
    pub faults: Vec<String>,
}

pub struct Entry {
    pub name: String,
    pub size: u64,
}

impl Shelf {
    pub fn bucket(s3: &S3, keys: &Keys) -> Result<Self> {
        let mut options =
            ClientOptions::new().with_allow_http(true).with_timeout_disabled().with_read_timeout(SILENT_FOR);
        if let Some(pem) = &keys.ca {
            let roots = Certificate::from_pem_bundle(pem.as_bytes()).ok().filter(|roots| !roots.is_empty());
            for root in roots.context("the storage's CA holds no certificate; give it in PEM")? {
                options = options.with_root_certificate(root);
            }
        }
        let is_path_style = s3.path_style.unwrap_or(s3.endpoint.is_some());
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(&s3.bucket)
            .with_region(s3.region.as_deref().unwrap_or("us-east-1"))
            .with_virtual_hosted_style_request(!is_path_style)
            .with_access_key_id(&keys.id)
            .with_secret_access_key(&keys.secret)
            .with_disable_bulk_delete(true)
            .with_retry(RetryConfig { max_retries: 3, retry_timeout: RETRY_FOR, ..RetryConfig::default() })
            .with_client_options(options);
        if let Some(session) = &keys.session {
            builder = builder.with_token(session);
        }
        if let Some(endpoint) = s3.endpoint.as_deref().map(|url| url.trim_end_matches('/')) {
            let in_host = endpoint.replacen("://", &format!("://{}.", s3.bucket), 1);
            builder = builder.with_endpoint(if is_path_style { endpoint } else { &in_host });
        }
        let prefix = s3.prefix.trim_matches('/').to_owned();
        Ok(Self::Bucket { store: builder.build()?, url: s3.url(), prefix })
    }

    /// Where a file is, as `restore` takes it.
    pub fn place(&self, name: &str) -> String {
        match self {
            Self::Folder(folder) => folder.join(name).display().to_string(),
            Self::Bucket { url, .. } => format!("{url}/{name}"),
        }
    }

    pub(super) fn key(prefix: &str, name: &str) -> Result<object_store::path::Path> {
        Ok(object_store::path::Path::parse(format!("{prefix}/{name}"))?)
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        let entries = match self {
            Self::Folder(folder) if !folder.exists() => Ok(Vec::new()),
            Self::Folder(folder) => files_in(folder).map_err(anyhow::Error::from),
            Self::Bucket { store, prefix, .. } => {
                let listed = wait(store.list_with_delimiter(Some(&Self::key(prefix, "")?)));
                let entry =
                    |it: object_store::ObjectMeta| Some(Entry { name: it.location.filename()?.into(), size: it.size });
                listed.map(|listed| listed.objects.into_iter().filter_map(entry).collect()).map_err(refusal)
            }
        };
        entries.with_context(|| format!("cannot list {}", self.place("")))
    }

    /// `None` if there is no such file.
    pub fn open(&self, name: &str) -> Result<Option<(Box<dyn Read>, u64)>> {
        let opened: Result<Option<(Box<dyn Read>, u64)>> = match self {
            Self::Folder(folder) => {
                match File::open(folder.join(name)).and_then(|file| Ok((file.metadata()?.len(), file))) {
                    Ok((size, file)) => Ok(Some((Box::new(file), size))),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
                    Err(error) => Err(error.into()),
                }
            }
            Self::Bucket { store, prefix, .. } => match wait(store.get(&Self::key(prefix, name)?)) {
                Ok(object) => {
                    let (size, mut stream) = (object.meta.size, object.into_stream());
                    let chunks =
                        std::iter::from_fn(move || wait(stream.next()).map(|chunk| chunk.map_err(io::Error::other)));
                    Ok(Some((Box::new(Download { chunks, rest: Default::default() }), size)))
                }
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                Err(error) => Err(refusal(error)),
            },
        };
        opened.with_context(|| format!("cannot read {}", self.place(name)))
    }

    /// `None` for a file that has none, as one from `etcdctl snapshot save`.
    pub fn description(&self, name: &str) -> Result<Option<Description>> {
        let file = format!("{name}{DESCRIPTION_END}");
        let Some((source, _)) = self.open(&file)? else { return Ok(None) };
        let read = || {
            let json: serde_json::Value = serde_json::from_str(&disk::read_limited(source)?)?;
            ensure!(
                json["formatVersion"] == FORMAT_VERSION,
                "it is not of format 1; if it is of a later one, use a later etcd-warden"
            );
            Ok(serde_json::from_value(json)?)
        };
        read().map(Some).with_context(|| format!("{} is no description that can be read", self.place(&file)))
    }

    /// A backup whose file is missing or has another size counts as damaged.
    pub fn list(&self) -> Result<Listing> {
        let (entries, mut listing) = (self.entries()?, Listing::default());
        let described = entries.iter().filter_map(|entry| entry.name.strip_suffix(DESCRIPTION_END));
        for name in described.filter(|name| name.starts_with(NAME_START)) {
            match self.description(name) {
                Ok(Some(mut backup)) if backup.name == name => {
                    backup.damaged |= !entries.iter().any(|entry| entry.name == name && entry.size == backup.size);
                    listing.backups.push(backup);
                }
                Ok(Some(other)) => {
                    let file = self.place(name);
                    listing
                        .faults
                        .push(format!("{file} is described as {}; give both files that name again", other.name));
                }
                Ok(None) => {}
                Err(error) => listing.faults.push(format!(
                    "{error:#}. Without that file, `backup verify` can still check the snapshot beside it"
                )),
            }
        }
        listing.backups.sort_by(|a, b| (&a.taken_at, &a.name).cmp(&(&b.taken_at, &b.name)));
        Ok(listing)
    }

    pub fn describe(&self, backup: &Description) -> Result<()> {
        let (file, text) = (format!("{}{DESCRIPTION_END}", backup.name), serde_json::to_string_pretty(backup)? + "\n");
        match self {
            Self::Folder(folder) => disk::write_private(&folder.join(file), &text),
            Self::Bucket { store, prefix, .. } => {
                let written = wait(store.put(&Self::key(prefix, &file)?, text.into()));
                written.map(drop).map_err(refusal).with_context(|| format!("cannot write {}", self.place(&file)))
            }
        }
    }

    /// The description goes first, so that no backup is ever listed without its data.
    pub fn remove(&self, name: &str) -> Result<()> {
        [format!("{name}{DESCRIPTION_END}"), name.to_owned()].iter().try_for_each(|file| match self {
            Self::Folder(folder) => disk::remove(&folder.join(file)),
            Self::Bucket { store, prefix, .. } => match wait(store.delete(&Self::key(prefix, file)?)) {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
                Err(error) => Err(refusal(error)).with_context(|| format!("cannot remove {}", self.place(file))),
            },
        })
    }

    /// Removes the drafts that killed runs left on this node, which runs one errand at a time.
    pub fn tidy(&self, node: &NodeName) -> Result<()> {
        let Self::Folder(folder) = self else { return Ok(()) };
        let is_left = |name: &String| {
            name.starts_with(&format!(".{NAME_START}"))
                && name.ends_with(".draft")
                && name.contains(&format!("Z-{node}-"))
        };
        let names = disk::names_in(folder).unwrap_or_default().into_iter();
        names.filter(is_left).try_for_each(|name| disk::remove(&folder.join(name)))
    }
}

fn files_in(folder: &Path) -> io::Result<Vec<Entry>> {
    let entry = |name: String| fs::metadata(folder.join(&name)).ok().map(|file| Entry { name, size: file.len() });
    Ok(disk::names_in(folder)?.into_iter().filter_map(entry).collect())
}

/// The client repeats each cause in the one around it, and quotes whole replies.
pub(super) fn refusal(error: object_store::Error) -> anyhow::Error {
    let error = anyhow::Error::from(error);
    let text = format!("{error:#}");
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map(|(code, _)| code);
    match code {
        Some(code) => anyhow!("the storage answers {code}; check the bucket, the keys and their rights"),
        None => {
            anyhow!("{:.300}; check the storage's endpoint and CA, and that it is up", error.root_cause().to_string())
        }
    }
}

struct Download<I> {
    chunks: I,
    rest: hyper::body::Bytes,
}

impl<I: Iterator<Item = io::Result<hyper::body::Bytes>>> Read for Download<I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.rest.is_empty() {
            let Some(chunk) = self.chunks.next() else { return Ok(0) };
            self.rest = chunk?;
        }
        (&mut self.rest).reader().read(buffer)
    }
}
