//! Where backups are kept: a folder, or a folder in a bucket. A backup exists once its description does.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use object_store::aws::AmazonS3;
use object_store::{ObjectStore, ObjectStoreExt};

use super::change_log::route::Route;
use super::download::Download;
use super::s3::{Clients, connect, refusal};
use super::sink::Draft;
use super::wait;
use crate::api::backup::{Description, FORMAT_VERSION};
use crate::ids::NodeName;
use crate::node::disk;
use crate::settings::upkeep::S3;
use crate::wire::keys::Keys;

pub const NAME_START: &str = "etcd-";
const DESCRIPTION_END: &str = ".json";
/// A connection that hangs must soon make way for a new one. The link may have as little as 100 KiB a second.
const PUT_WITHIN: Duration = Duration::from_secs(5);
const PUT_BYTES_A_SECOND: u64 = 100 << 10;

#[derive(Clone)]
pub enum BackupStore {
    /// object_store's `LocalFileSystem` cannot make a file private, and a snapshot holds every Secret.
    Folder(PathBuf),
    Bucket {
        store: AmazonS3,
        patient: AmazonS3,
        url: String,
        prefix: String,
    },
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

/// A backup or a plain snapshot, ready to be read.
pub struct Stored {
    pub place: String,
    pub description: Option<Description>,
    pub source: Box<dyn Read + Send>,
    pub size: u64,
    /// Set if another moment is wanted than its own.
    pub route: Option<Route>,
}

impl std::fmt::Display for Stored {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.place)?;
        self.route.iter().try_for_each(|route| write!(f, ", as of {},", route.moment))
    }
}

impl Stored {
    /// At least that, where no description says.
    pub fn snapshot_size(&self) -> u64 {
        self.description.as_ref().and_then(|it| it.snapshot_size).unwrap_or(self.size)
    }
}

/// A name from a task could otherwise lead out of the store.
pub fn is_name(name: &str) -> bool {
    name.starts_with(NAME_START) && !name.contains('/')
}

impl BackupStore {
    pub fn bucket(s3: &S3, keys: &Keys) -> Result<Self> {
        let Clients { store, patient } = connect(s3, keys)?;
        Ok(Self::Bucket { store, patient, url: s3.url(), prefix: s3.prefix.trim_matches('/').to_owned() })
    }

    pub fn below(&self, name: &str) -> Self {
        let mut inner = self.clone();
        match &mut inner {
            Self::Folder(folder) => folder.push(name),
            Self::Bucket { url, prefix, .. } => {
                (*url, *prefix) = (format!("{url}/{name}"), format!("{prefix}/{name}").trim_matches('/').to_owned());
            }
        }
        inner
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
    pub fn open(&self, name: &str) -> Result<Option<(Box<dyn Read + Send>, u64)>> {
        let opened: Result<Option<(Box<dyn Read + Send>, u64)>> = match self {
            Self::Folder(folder) => {
                match File::open(folder.join(name)).and_then(|file| Ok((file.metadata()?.len(), file))) {
                    Ok((size, file)) => Ok(Some((Box::new(file), size))),
                    Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
                    Err(error) => Err(error.into()),
                }
            }
            Self::Bucket { store, patient, prefix, .. } => match wait(store.get(&Self::key(prefix, name)?)) {
                Ok(object) => {
                    let size = object.meta.size;
                    Ok(Some((Box::new(Download::new(patient.clone(), object)), size)))
                }
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                Err(error) => Err(refusal(error)),
            },
        };
        opened.with_context(|| format!("cannot read {}", self.place(name)))
    }

    pub fn fetch(&self, name: &str) -> Result<Stored> {
        let (description, place) = (self.description(name)?, self.place(name));
        let opened = self.open(name)?;
        let (source, size) =
            opened.with_context(|| format!("there is no {place}; `etcd-warden backup list` shows the backups"))?;
        Ok(Stored { place, description, source, size, route: None })
    }

    /// Changes a description, unless retention has removed the backup meanwhile.
    pub fn amend(&self, backup: &Description, change: impl Fn(&mut Description)) -> Result<Description> {
        let stored = self.description(&backup.name)?;
        let mut changed = stored.clone().unwrap_or_else(|| backup.clone());
        change(&mut changed);
        stored.filter(|stored| *stored != changed).map_or(Ok(()), |_| self.describe(&changed)).map(|()| changed)
    }

    /// `None` for a file that has none, as one from `etcdctl snapshot save`.
    pub fn description(&self, name: &str) -> Result<Option<Description>> {
        let file = format!("{name}{DESCRIPTION_END}");
        let Some((source, _)) = self.open(&file)? else { return Ok(None) };
        let read = || {
            let json: serde_json::Value = serde_json::from_str(&disk::read_limited(source)?)?;
            ensure!(
                (1..=FORMAT_VERSION).any(|version| json["formatVersion"] == version),
                "it is not of format 1 or 2; if it is of a later one, use a later etcd-warden"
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
            Self::Bucket { patient, prefix, .. } => {
                let written = wait(patient.put(&Self::key(prefix, &file)?, text.into()));
                written.map(drop).map_err(refusal).with_context(|| format!("cannot write {}", self.place(&file)))
            }
        }
    }

    /// A small file, in one move. In a folder, `reserve` bytes must stay free.
    pub fn put(&self, name: &str, bytes: Vec<u8>, reserve: u64) -> Result<()> {
        match self {
            Self::Folder(folder) => {
                let mut draft = Draft::create(&folder.join(name), bytes.len() as u64, reserve)?;
                draft.write_all(&bytes)?;
                draft.finish()
            }
            Self::Bucket { store, prefix, url, .. } => {
                let (key, limit) =
                    (Self::key(prefix, name)?, Duration::from_secs(bytes.len() as u64 / PUT_BYTES_A_SECOND));
                let put = wait(async { tokio::time::timeout(PUT_WITHIN + limit, store.put(&key, bytes.into())).await });
                let put =
                    put.ok().context("the storage does not answer; check its endpoint, any proxy, and that it is up");
                put.and_then(|put| put.map(drop).map_err(refusal)).with_context(|| format!("cannot write to {url}"))
            }
        }
    }

    /// The description goes first, so that no backup is ever listed without its data.
    pub fn remove(&self, name: &str) -> Result<()> {
        self.remove_file(&format!("{name}{DESCRIPTION_END}")).and_then(|()| self.remove_file(name))
    }

    pub fn remove_file(&self, file: &str) -> Result<()> {
        match self {
            Self::Folder(folder) => disk::remove(&folder.join(file)),
            Self::Bucket { store, prefix, .. } => match wait(store.delete(&Self::key(prefix, file)?)) {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
                Err(error) => Err(refusal(error)).with_context(|| format!("cannot remove {}", self.place(file))),
            },
        }
    }

    /// Removes the drafts that killed runs left on this node, which runs one node job at a time.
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
