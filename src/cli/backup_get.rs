//! `backup get`

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::backup_source::Source;
use super::cluster::Access;
use super::progress::Display;
use super::storage::{Storage, identities};
use crate::api::backup::Description;
use crate::backup::store::{BackupStore, Stored};
use crate::backup::{Draft, blocking, check};
use crate::node::data::ROOM_TO_START;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden backup get etcd-20270101T000000Z-cp2-5d41a2.db.zst --out backup.db.zst
  etcd-warden backup get etcd-20270101T000000Z-cp2-5d41a2.db.zst.age --plain --identity key.txt --out snapshot.db")]
pub struct Args {
    /// A name from `backup list`, a file or an s3:// URL
    backup: String,
    /// The file to write, or a folder to write it in. The description goes beside it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Write the plain snapshot that etcd's own tools take
    #[arg(long)]
    plain: bool,
    /// With --plain: the age key of an encrypted backup
    #[arg(short, long, value_name = "FILE", requires = "plain")]
    identity: Option<PathBuf>,
    #[command(flatten)]
    storage: Storage,
}

pub async fn run(args: Args, access: &Access) -> Result<()> {
    let keys = identities(args.identity.as_ref())?;
    let stored = Source::find(&args.backup, &args.storage, access).await?.fetch().await?;
    let own_name = stored.place.rsplit('/').next().unwrap_or_default();
    let own_name = if args.plain { own_name.trim_end_matches(".age").trim_end_matches(".zst") } else { own_name };
    let out = std::path::absolute(if args.out.is_dir() { args.out.join(own_name) } else { args.out })?;
    let (folder, name) =
        out.parent().zip(out.file_name().and_then(|name| name.to_str())).context("--out names no file")?;
    ensure!(folder.is_dir(), "there is no folder {}; make it, or correct --out", folder.display());
    let (store, name) = (BackupStore::Folder(folder.into()), name.to_owned());
    for file in [store.place(&name), store.place(&format!("{name}.json"))] {
        ensure!(
            Path::new(&file).symlink_metadata().is_err(),
            "{file} exists; move it away, or give --out another name"
        );
    }
    let done = blocking(move || {
        let (display, place) = (Display::new(), stored.place.clone());
        let tell = &|progress| display.bytes(progress);
        let size = if args.plain { stored.snapshot_size() } else { stored.size };
        let mut file = Draft::create(&out, size, ROOM_TO_START)?;
        let verified = if args.plain {
            check::verify(stored, &keys, &mut file, tell)?
        } else {
            let source = Box::new(Copied { source: stored.source, copy: file.writer()? });
            check::verify(Stored { source, ..stored }, &keys, &mut io::sink(), tell)?
        };
        ensure!(!args.plain || verified.facts.is_some(), "{place} is encrypted; pass --identity");
        file.finish()?;
        if let Some(description) = verified.description.as_ref().filter(|_| !args.plain) {
            store.describe(&Description { name, ..description.clone() })?;
        }
        Ok(format!("{}\nwrote {}\n", verified.describe(&place), out.display()))
    });
    super::print(&done.await?)
}

/// In a keeper's pod, for a command on another machine.
pub fn send(file: &Path) -> Result<()> {
    Ok(io::copy(&mut std::fs::File::open(file)?, &mut io::stdout().lock()).map(drop)?)
}

struct Copied {
    source: Box<dyn Read + Send>,
    copy: std::fs::File,
}

impl Read for Copied {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.copy.write_all(&buffer[..length]).map(|()| length)
    }
}
