//! Which etcd version may follow which.

use super::version::Version;

/// Releases that can corrupt data.
const BAD_RELEASES: std::ops::RangeInclusive<Version> = Version::v3(5, 0)..=Version::v3(5, 5);

/// The oldest release from which every member may move to `minor`.
pub fn springboard(minor: u32) -> Version {
    match minor {
        6 => Version::v3(5, 32),
        7 => Version::v3(6, 11),
        _ => Version::v3(minor.saturating_sub(1), 0),
    }
}

/// The steps from `oldest` up to `target`, in words.
fn path(oldest: Version, target: Version) -> String {
    let stops = (oldest.minor + 1..=target.minor).map(springboard).filter(|stop| *stop > oldest);
    let stops: Vec<_> = stops.map(|stop| format!("{stop} or a later 3.{}", stop.minor)).collect();
    format!("roll out {}, and then {target}", stops.join(", then "))
}

/// Whether a member that does not run this release yet may be given it.
pub fn check_release(target: Version) -> Result<(), String> {
    if BAD_RELEASES.contains(&target) {
        return Err(format!("etcd {target} can corrupt data; use 3.5.6 or a later 3.5"));
    }
    Ok(())
}

/// Whether etcd's downgrade API leads from `minor` to `target`, and back up if that fails.
pub fn check_downgrade(minor: u32, target: Version) -> Result<(), String> {
    let least = springboard(minor);
    if target.minor < 5 {
        Err("etcd has no downgrade to 3.4; stay on a later minor, or restore a snapshot from before the upgrade".into())
    } else if target.minor + 1 < minor {
        Err(format!(
            "a downgrade goes one minor at a time, so first set spec.image to {least} or a later 3.{}",
            least.minor
        ))
    } else if target < least {
        Err(format!(
            "a downgrade to {target} could not be undone; set spec.image to {least} or a later 3.{}",
            least.minor
        ))
    } else {
        Ok(())
    }
}

/// Whether a member may go from `own` to `target` while the voters run `others` besides.
/// `floor` is the minor that the cluster is known to have reached for good. A refusal names the path that works.
pub fn check(own: Version, others: &[Version], floor: Option<u32>, target: Version) -> Result<(), String> {
    let oldest = others.iter().copied().fold(own, Version::min);
    let lowest_minor = floor.unwrap_or(0).max(oldest.minor);
    if target.minor < lowest_minor {
        let remedy = match check_downgrade(lowest_minor, target) {
            Ok(()) => format!("to go back to {target}, run `etcd-warden rollout downgrade`"),
            Err(why) => why,
        };
        return Err(format!(
            "the cluster has moved to etcd 3.{lowest_minor}, and its data no longer opens in 3.{}; {remedy}",
            target.minor
        ));
    }
    if target == own {
        return Ok(());
    }
    check_release(target)?;
    if target.minor > own.minor && target.minor > lowest_minor && oldest < springboard(target.minor) {
        return Err(format!("a member on etcd {oldest} cannot go straight to {target}; {}", path(oldest, target)));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(own: &str, others: &[&str], floor: Option<u32>, target: &str) -> String {
        let others: Vec<_> = others.iter().map(|version| version.parse().unwrap()).collect();
        check(own.parse().unwrap(), &others, floor, target.parse().unwrap()).err().unwrap_or_else(|| "ok".into())
    }

    #[test]
    fn one_minor_at_a_time_and_patches_either_way() {
        assert_eq!(verdict("3.4.23", &["3.4.23", "3.5.30"], None, "3.5.30"), "ok");
        assert_eq!(verdict("3.5.30", &["3.5.30"], Some(5), "3.5.16"), "ok");
        assert_eq!(verdict("3.5.32", &["3.5.33"], None, "3.6.14"), "ok");
    }

    #[test]
    fn a_refusal_names_every_stop_on_the_way() {
        let refusal = verdict("3.4.23", &[], None, "3.7.1");
        assert!(refusal.ends_with("roll out 3.5.32 or a later 3.5, then 3.6.11 or a later 3.6, and then 3.7.1"));
    }

    #[test]
    fn the_patch_floor_binds_every_member() {
        assert!(verdict("3.5.33", &["3.5.31"], None, "3.6.14").contains("roll out 3.5.32 or a later 3.5"));
        assert!(verdict("3.6.10", &[], None, "3.7.1").contains("3.6.11"));
    }

    #[test]
    fn an_older_minor_starts_only_while_a_member_runs_it() {
        assert_eq!(verdict("3.5.30", &["3.4.23"], None, "3.4.23"), "ok");
        assert!(verdict("3.5.30", &["3.5.30"], None, "3.4.23").contains("no downgrade to 3.4"));
        assert!(verdict("3.4.23", &["3.5.30"], Some(5), "3.4.23").contains("no downgrade to 3.4"));
    }

    #[test]
    fn a_bad_release_can_be_adopted_but_not_chosen() {
        assert_eq!(verdict("3.5.3", &["3.5.3"], None, "3.5.3"), "ok");
        assert!(verdict("3.4.23", &[], None, "3.5.5").contains("3.5.6"));
    }
}
