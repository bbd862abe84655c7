//! How a command is told where a backup is when there is no API to ask.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

use crate::backup::check::Identities;
use crate::backup::store::BackupStore;
use crate::node::disk;
use crate::settings::upkeep::S3;
use crate::wire::keys::Keys;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "For s3://, with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY set, or --s3-instance-role")]
pub struct Storage {
    /// The server, unless it is AWS
    #[arg(long, env = "AWS_ENDPOINT_URL", value_name = "URL")]
    s3_endpoint: Option<String>,
    #[arg(long, env = "AWS_REGION", value_name = "REGION")]
    s3_region: Option<String>,
    /// The server's private CA
    #[arg(long, env = "AWS_CA_BUNDLE", value_name = "FILE")]
    s3_ca: Option<PathBuf>,
    /// Whether the bucket goes in the URL's path; true by default with an endpoint
    #[arg(long, value_name = "BOOL")]
    s3_path_style: Option<bool>,
    /// An HTTP proxy, in place of HTTPS_PROXY; export its login as S3_PROXY_USERNAME and S3_PROXY_PASSWORD
    #[arg(long, value_name = "URL")]
    s3_proxy: Option<String>,
    /// Get the keys of this machine's role from EC2's metadata service
    #[arg(long)]
    s3_instance_role: bool,
    /// Where --s3-instance-role asks, if not at http://169.254.169.254
    #[arg(long, env = "AWS_EC2_METADATA_SERVICE_ENDPOINT", value_name = "URL")]
    s3_metadata_endpoint: Option<String>,
}

impl Storage {
    /// `place` is a folder, or `s3://BUCKET/PREFIX`.
    pub fn store(&self, place: &str) -> Result<BackupStore> {
        let Some(path) = place.strip_prefix("s3://") else { return Ok(BackupStore::Folder(place.into())) };
        let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
        let s3 = S3 {
            bucket: bucket.into(),
            prefix: prefix.into(),
            endpoint: self.s3_endpoint.clone(),
            region: self.s3_region.clone(),
            path_style: self.s3_path_style,
            proxy: self.s3_proxy.clone(),
            instance_role: self.s3_instance_role,
            metadata_endpoint: self.s3_metadata_endpoint.clone().filter(|_| self.s3_instance_role),
            ..S3::default()
        };
        s3.check().with_context(|| place.to_owned())?;
        self.bucket(&s3)
    }

    /// The bucket of the spec, if this command has been given its keys.
    pub fn known_bucket(&self, s3: &S3) -> Option<Result<BackupStore>> {
        let s3 = S3 {
            endpoint: s3.endpoint.clone().or(self.s3_endpoint.clone()),
            proxy: self.s3_proxy.clone().or(s3.proxy.clone()),
            ..s3.clone()
        };
        (s3.instance_role || Keys::from_env(false).is_ok()).then(|| self.bucket(&s3))
    }

    fn bucket(&self, s3: &S3) -> Result<BackupStore> {
        let mut keys = Keys::from_env(s3.instance_role)?;
        if let Some(file) = &self.s3_ca {
            keys.ca = Some(fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?);
        }
        BackupStore::bucket(s3, &keys)
    }

    /// The store and the name of one backup, which may be given by its description.
    pub fn find(&self, backup: &str) -> Result<(BackupStore, String)> {
        let (place, name) = backup.rsplit_once('/').unwrap_or((".", backup));
        ensure!(
            !name.is_empty() && place != "s3:/",
            "{backup} names no file; `etcd-warden backup list --from {backup}` shows them"
        );
        let name = name.strip_suffix(".json").unwrap_or(name);
        Ok((self.store(if place.is_empty() { "/" } else { place })?, name.into()))
    }
}

pub fn identities(file: Option<&PathBuf>) -> Result<Identities> {
    let Some(file) = file else { return Ok(Vec::new()) };
    let text =
        fs::File::open(file).and_then(disk::read_limited).with_context(|| format!("cannot read {}", file.display()))?;
    // A key is often pasted in a hurry.
    let text: String = text.trim_start_matches('\u{feff}').lines().map(|line| format!("{}\n", line.trim())).collect();
    let keys = age::IdentityFile::from_buffer(text.as_bytes()).ok().and_then(|keys| keys.into_identities().ok());
    keys.filter(|keys| !keys.is_empty())
        .ok_or_else(|| anyhow!("{} holds no age key; it needs a line that starts with AGE-SECRET-KEY-", file.display()))
}
