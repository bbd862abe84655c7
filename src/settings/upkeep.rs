//! The sections of the spec that say how a running cluster is looked after. None of them shapes a manifest.

use chrono::{DateTime, Utc};
use croner::Cron;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Invalid;
use super::validate::{is_dns_name, is_plain_path, require};
use crate::ids::is_default;

pub const BACKUP_DIR: &str = "/var/lib/etcd-warden/backups";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Backup {
    /// When to take a snapshot: cron's five fields in UTC, or `@hourly` or `@daily`.
    #[serde(skip_serializing_if = "is_default")]
    pub schedule: Option<String>,
    /// How many scheduled backups to keep, counted across all nodes.
    #[schemars(range(min = 1, max = 300))]
    pub keep: u32,
    /// The folder for backups that stay on a node.
    pub directory: String,
    /// Send backups to S3-compatible storage instead of the folder.
    #[serde(skip_serializing_if = "is_default")]
    pub s3: Option<S3>,
    /// Encrypt to these age public keys. Any one of their secret keys opens a backup.
    #[serde(skip_serializing_if = "is_default")]
    pub age_recipients: Vec<String>,
    /// Where the snapshot before adoption or a version change goes: to the folder, to `s3`, or nowhere.
    pub before_upgrade: BeforeUpgrade,
    /// With a schedule, restore a backup into a scratch copy once a day, and read it there. The default is true.
    #[serde(skip_serializing_if = "is_default")]
    pub drill: Option<bool>,
    /// Seal with each backup the CAs, keys and settings that `revive` needs on a bare machine. It needs ageRecipients.
    #[serde(skip_serializing_if = "is_default")]
    pub kit: bool,
    /// Keep every change beside the backups, so that any second can be restored.
    #[serde(skip_serializing_if = "is_default")]
    pub change_log: ChangeLog,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ChangeLog {
    /// Write the log. Without a schedule, backups are then taken daily.
    pub enabled: bool,
}

impl Default for Backup {
    fn default() -> Self {
        Self {
            schedule: None,
            keep: 7,
            directory: BACKUP_DIR.into(),
            s3: None,
            age_recipients: Vec::new(),
            before_upgrade: BeforeUpgrade::Node,
            drill: None,
            kit: false,
            change_log: ChangeLog::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum BeforeUpgrade {
    Node,
    S3,
    Skip,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3 {
    /// The name of a bucket that exists.
    pub bucket: String,
    /// The folder in the bucket.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prefix: String,
    /// The server's URL, unless it is AWS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub endpoint: Option<String>,
    /// The default is us-east-1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub region: Option<String>,
    /// Put the bucket in the URL's path, not its host name. The default is true with an endpoint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path_style: Option<bool>,
    /// A Secret in the namespace etcd-warden with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and for a private CA
    /// also ca.crt. With instanceRole it needs no keys, and may be left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_name: String,
    /// Send a SHA-256 checksum with each upload, as a bucket with Object Lock demands. Some servers refuse it, so the
    /// default is true only on AWS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checksum: Option<bool>,
    /// The URL of an HTTP proxy. Its login goes in the Secret, as S3_PROXY_USERNAME and S3_PROXY_PASSWORD.
    #[serde(default, skip_serializing_if = "is_default")]
    pub proxy: Option<String>,
    /// Get the keys of the node's own role from EC2's metadata service. Nothing asks that service otherwise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub instance_role: bool,
    /// Where instanceRole asks. The default is http://169.254.169.254.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metadata_endpoint: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Membership {
    /// Replace a member that has lost its data, and remove one whose Node is deleted. Never under Cluster API.
    pub auto_repair: bool,
    /// For how long a majority must have seen the member down first.
    #[schemars(range(min = 1, max = 604800))]
    pub grace_seconds: u32,
}

impl Default for Membership {
    fn default() -> Self {
        Self { auto_repair: false, grace_seconds: 600 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Defrag {
    /// Defragment a member that is past both thresholds. Never with fewer than three members.
    pub enabled: bool,
    /// The share of the database's file that must be unused.
    #[schemars(range(min = 1, max = 100))]
    pub min_free_percent: u32,
    /// How many MiB of it must be unused.
    #[serde(rename = "minFreeMiB")]
    #[schemars(range(min = 1))]
    pub min_free_mib: u32,
}

impl Default for Defrag {
    fn default() -> Self {
        Self { enabled: true, min_free_percent: 50, min_free_mib: 256 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Certificates {
    /// Renew certificates and their CA where the CA's key is on the node. Otherwise the status only warns.
    pub renew: bool,
    /// How many days before its end a certificate is renewed, or warned of.
    #[schemars(range(min = 1, max = 3650))]
    pub renew_before_days: u32,
    /// For how many days a renewed certificate is good.
    #[schemars(range(min = 2, max = 36500))]
    pub validity_days: u32,
}

impl Default for Certificates {
    fn default() -> Self {
        Self { renew: true, renew_before_days: 60, validity_days: 365 }
    }
}

impl Backup {
    fn cron(&self) -> Option<Cron> {
        // Only a new backup lets the change log go.
        self.schedule.as_deref().or(self.change_log.enabled.then_some("@daily"))?.parse().ok()
    }

    pub fn drills_daily(&self) -> bool {
        self.schedule.is_some() && self.drill != Some(false)
    }

    /// The latest time, up to `now`, at which a backup fell due. Times are in Unix seconds.
    pub fn last_due(&self, now: i64) -> Option<i64> {
        Some(self.cron()?.find_previous_occurrence(&moment(now)?, true).ok()?.timestamp())
    }

    pub fn first_due_after(&self, time: i64) -> Option<i64> {
        Some(self.cron()?.find_next_occurrence(&moment(time)?, false).ok()?.timestamp())
    }

    pub fn check(&self) -> Result<(), Invalid> {
        if let Some(schedule) = &self.schedule {
            let remedy = format!("{schedule:?} names no time; write one like \"0 */6 * * *\" or \"@daily\"");
            require(self.first_due_after(0).is_some(), "spec.backup.schedule", remedy)?;
        }
        require((1..=300).contains(&self.keep), "spec.backup.keep", "keep from 1 to 300")?;
        require(is_plain_path(&self.directory), "spec.backup.directory", "write an absolute path without `..`")?;
        recipients(&self.age_recipients)?;
        let remedy = "a kit holds the cluster's keys, so it must be encrypted; set spec.backup.ageRecipients";
        require(!self.kit || !self.age_recipients.is_empty(), "spec.backup.kit", remedy)?;
        let has_place = self.before_upgrade != BeforeUpgrade::S3 || self.s3.is_some();
        require(has_place, "spec.backup.beforeUpgrade", "S3 needs spec.backup.s3; set that, or write Node")?;
        let Some(s3) = &self.s3 else { return Ok(()) };
        s3.check().map_err(|fault| Invalid::new(format!("spec.backup.s3.{}", fault.field), fault.message))?;
        let has_keys = is_dns_name(&s3.secret_name) || s3.secret_name.is_empty() && s3.instance_role;
        require(
            has_keys,
            "spec.backup.s3.secretName",
            "name a Secret in the namespace etcd-warden, or set instanceRole",
        )
    }
}

/// age has a classic and a post-quantum kind of key, and encrypts to one kind at a time.
#[allow(deprecated, reason = "most keys in use are classic")]
pub fn recipients(keys: &[String]) -> Result<Vec<Box<dyn age::Recipient>>, Invalid> {
    let is_post_quantum = |key: &String| key.starts_with("age1pq1");
    let parse = |(index, key): (usize, &String)| {
        let field = format!("spec.backup.ageRecipients[{index}]");
        require(is_post_quantum(key) == is_post_quantum(&keys[0]), &field, "use only age1pq1 keys, or none")?;
        let recipient = match is_post_quantum(key) {
            true => key.parse::<age::pq::Recipient>().ok().map(|it| Box::new(it) as Box<dyn age::Recipient>),
            false => key.parse::<age::x25519::Recipient>().ok().map(|it| Box::new(it) as Box<dyn age::Recipient>),
        };
        // The message must not repeat what may be a secret key.
        recipient.ok_or_else(|| {
            Invalid::new(field, "write a public key that starts with age1, as `age-keygen -y` prints it")
        })
    };
    keys.iter().enumerate().map(parse).collect()
}

/// croner takes chrono, which object_store links anyway, or jiff 1, which would be a second beside k8s-openapi's 0.2.
fn moment(seconds: i64) -> Option<DateTime<Utc>> {
    DateTime::from_timestamp(seconds, 0)
}

impl S3 {
    /// As `restore` and `backup list --from` take it.
    pub fn url(&self) -> String {
        format!("s3://{}/{}", self.bucket, self.prefix.trim_matches('/')).trim_end_matches('/').to_owned()
    }

    pub fn sends_checksum(&self) -> bool {
        let is_aws =
            |url: url::Url| url.host_str().is_some_and(|host| host.trim_end_matches(".cn").ends_with(".amazonaws.com"));
        self.checksum.unwrap_or_else(|| self.endpoint.as_ref().is_none_or(|url| url.parse().is_ok_and(is_aws)))
    }

    pub fn check(&self) -> Result<(), Invalid> {
        let is_word =
            |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        require(is_word(&self.bucket), "bucket", "write the bucket's name alone, without s3:// or a folder")?;
        let is_part = |part: &str| !["", ".", ".."].contains(&part) && !part.contains(char::is_control);
        let prefix = self.prefix.trim_matches('/');
        require(prefix.is_empty() || prefix.split('/').all(is_part), "prefix", "write a folder like clusters/prod")?;
        require(self.region.as_deref().is_none_or(is_word), "region", "write a region like eu-west-1")?;
        let is_server = |url: url::Url| {
            ["http", "https"].contains(&url.scheme()) && url.username().is_empty() && url.query().is_none()
        };
        let is_url = self.endpoint.as_ref().is_none_or(|endpoint| endpoint.parse().is_ok_and(is_server));
        require(is_url, "endpoint", "write a URL like https://s3.example.com:9000")?;
        let is_host = |text: &String| {
            !text.contains('@') && text.parse().is_ok_and(|url: url::Url| url.path() == "/" && is_server(url))
        };
        // The message must not repeat what may hold a password.
        let remedy = "write a URL like http://proxy.example.com:3128; a login goes beside the keys, in \
                      S3_PROXY_USERNAME and S3_PROXY_PASSWORD";
        require(self.proxy.as_ref().is_none_or(is_host), "proxy", remedy)?;
        let Some(metadata) = &self.metadata_endpoint else { return Ok(()) };
        require(self.instance_role, "metadataEndpoint", "only instanceRole uses it; set that, or take this out")?;
        require(is_host(metadata), "metadataEndpoint", "write a URL like http://[fd00:ec2::254]")
    }
}

impl Membership {
    pub fn check(&self) -> Result<(), Invalid> {
        require(self.grace_seconds > 0, "spec.membership.graceSeconds", "allow at least 1")
    }
}

impl Defrag {
    pub fn check(&self) -> Result<(), Invalid> {
        require((1..=100).contains(&self.min_free_percent), "spec.defrag.minFreePercent", "write 1 to 100")?;
        require(self.min_free_mib > 0, "spec.defrag.minFreeMiB", "write at least 1")
    }
}

impl Certificates {
    /// How many seconds before its end the CA is renewed: ahead of the certificates, which cannot outlast it.
    pub fn ca_lead(&self) -> i64 {
        2 * i64::from(self.renew_before_days) * 86_400
    }

    /// For how many seconds a new or renewed CA is good.
    pub fn ca_life(&self) -> i64 {
        (3_650 * 86_400).max(2 * self.ca_lead())
    }

    pub fn check(&self) -> Result<(), Invalid> {
        require(self.renew_before_days > 0, "spec.certificates.renewBeforeDays", "allow at least 1")?;
        let lasts = (self.renew_before_days.saturating_add(1)..=36_500).contains(&self.validity_days);
        require(lasts, "spec.certificates.validityDays", "make it greater than renewBeforeDays, and at most 36500")
    }
}
