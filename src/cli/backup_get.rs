//! `backup get`

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::cluster::Access;
use super::past::{Finder, To};
use super::progress::Display;
use super::storage::Storage;
use crate::api::backup::Description;
use crate::backup::change_log::route::Workplace;
use crate::backup::store::{BackupStore, Stored};
use crate::backup::{Draft, blocking, check};
use crate::node::data::ROOM_TO_START;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  etcd-warden backup get etcd-20270101T000000Z-cp2-5d41a2.db.zst --out backup.db.zst
  etcd-warden backup get etcd-20270101T000000Z-cp2-5d41a2.db.zst.age --plain --identity key.txt --out snapshot.db
  etcd-warden backup get s3://backups/prod --to 14:05 --out snapshot.db")]
pub struct Args {
    /// A name from `backup list`, a file or an s3:// URL. With --to it may be left out, or be the backups' folder
    #[arg(required_unless_present = "to")]
    backup: Option<String>,
    #[command(flatten)]
    to: To,
    /// The file to write, or a folder to write it in. The description goes beside it
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Write the plain snapshot that etcd's own tools take. --to does that too
    #[arg(long)]
    plain: bool,
    /// With --plain: the age key of an encrypted backup
    #[arg(short, long, value_name = "FILE")]
    identity: Option<PathBuf>,
    #[command(flatten)]
    storage: Storage,
}

pub async fn run(mut args: Args, access: &Access) -> Result<()> {
    args.plain |= args.to.target.is_some();
    ensure!(
        args.plain || args.identity.is_none(),
        "--identity is for --plain and --to; without those the file stays encrypted"
    );
    let beside = std::path::absolute(&args.out)?.ancestors().find(|path| path.is_dir()).map(Path::to_owned);
    let workplace = Workplace { folder: beside.unwrap_or_default(), reserve: ROOM_TO_START };
    let finder = Finder { workplace, ..Finder::new(args.identity.as_ref(), &args.storage, access)? };
    let (stored, keys) = (finder.fetch(args.backup.as_deref(), args.to.target).await?, finder.keys);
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
