//! Whether the member's image could restore a snapshot, which must be known before the day that it has to.

use super::observation::Observation;
use crate::code::{Code, Notice};
use crate::settings::config::{MemberConfig, is_unit};
use crate::wire::journal::Member;

/// From 3.6 only etcdutl restores, and older images lack it.
pub const PROGRAMS: [&str; 2] = ["etcdutl", "etcdctl"];

/// The tools should be of the minor that will open what they write.
pub fn remedy(config: &MemberConfig) -> String {
    let release = match config.version().map(|version| version.minor) {
        Some(4) => "etcd 3.4.27 or a later 3.4",
        Some(5) => "etcd 3.5.10 or a later 3.5",
        Some(6) => "etcd 3.6.5 or a later 3.6",
        _ => "the same minor that has etcdutl",
    };
    format!("pass --tools-image with an image of {release}")
}

pub fn probes() -> Vec<Vec<String>> {
    PROGRAMS.map(|program| [program, "snapshot", "restore", "--help"].map(Into::into).into()).into()
}

/// Whether one of the `probes` has answered as a tool that can raise the revision does. `None` if one has failed in a
/// way that says nothing of the image.
pub fn are_fit(answers: &[Result<String, String>]) -> Option<bool> {
    let verdict = |answer: &Result<String, String>| match answer {
        Ok(help) => Some(help.contains("--bump-revision")),
        Err(why) => ["No such file", "unknown command"].iter().any(|words| why.contains(words)).then_some(false),
    };
    let verdicts: Vec<_> = answers.iter().take(PROGRAMS.len()).map(verdict).collect();
    if verdicts.contains(&Some(true)) { Some(true) } else { (!verdicts.contains(&None)).then_some(false) }
}

/// The image to try, if the member runs one that has not been. That of a unit is only a guess.
pub fn untried(member: &Member) -> Option<&String> {
    let image = &member.good.config.image;
    (!member.can_restore.contains_key(image) && !is_unit(&member.good.file)).then_some(image)
}

/// The member with what has just been found out, and without the images that it has left behind.
pub fn note(member: &Member, seen: &Observation) -> Option<Member> {
    seen.can_restore.iter().find(|(image, is_fit)| member.can_restore.get(*image) != Some(is_fit))?;
    let mut can_restore = member.can_restore.clone();
    can_restore.retain(|image, _| *image == member.good.config.image);
    can_restore.extend(seen.can_restore.clone());
    Some(Member { can_restore, ..member.clone() })
}

/// Why `restore` and `recover` would fail with this image's tools.
pub fn fault(member: &Member, image: &str) -> Option<String> {
    (member.can_restore.get(image) == Some(&false)).then(|| format!("{image} has no tool that can restore a snapshot"))
}

pub fn warning(member: &Member) -> Option<Notice> {
    let fault = fault(member, &member.good.config.image)?;
    let remedy = remedy(&member.good.config);
    let message =
        format!("{fault}; roll out a later release. Until then, `restore` and `recover` work only if you {remedy}");
    Some(Notice::new(Code::NoRestoreTools, message))
}
