//! A verdict on the disk, from what the member has measured since it started.

use super::Grade;
use crate::etcd::metrics::Vitals;

/// etcd's own advice for the 99th percentile, in seconds.
const FSYNC: f64 = 0.010;
const COMMIT: f64 = 0.025;
/// From here on a sync outlasts a heartbeat, and followers begin to miss the leader.
const HEARTBEAT: f64 = 0.100;
const FEWEST_SYNCS: u64 = 200;

pub fn judge(vitals: &Vitals) -> (Grade, String) {
    let syncs = vitals.fsync.count();
    let measured = vitals.fsync.quantile(0.99).zip(vitals.commit.quantile(0.99)).filter(|_| syncs >= FEWEST_SYNCS);
    let Some((fsync, commit)) = measured else {
        return (Grade::Ok, format!("no verdict yet, after {syncs} syncs; ask again in a few minutes"));
    };
    let figures = format!(
        "99% of syncs took up to {:.1} ms and of commits {:.1} ms, where etcd advises 10 and 25; it has seen {} leader(s)",
        fsync * 1_000.0,
        commit * 1_000.0,
        vitals.leader_changes
    );
    let remedy = "Move the data to a faster disk, or stop what else writes to this one";
    match (fsync, commit) {
        (HEARTBEAT.., _) => (Grade::Warning, format!("too slow, which causes elections: {figures}. {remedy}")),
        (FSYNC.., _) | (_, COMMIT..) => (Grade::Warning, format!("slow: {figures}. {remedy}")),
        _ => (Grade::Ok, format!("fast enough: {figures}")),
    }
}

#[test]
fn the_verdict_goes_by_the_slowest_hundredth() {
    use crate::etcd::metrics::Histogram;
    let verdict = |fast: u64, slow: u64, slower: u64| {
        let fsync = Histogram { buckets: vec![(0.004, fast), (0.064, slow), (1.024, slower)], sum: 0.0 };
        let commit = Histogram { buckets: vec![(0.004, 1)], sum: 0.0 };
        judge(&Vitals { fsync, commit, leader_changes: 1 }).1.split([':', ',']).next().unwrap().to_owned()
    };
    let verdicts = [verdict(995, 0, 5), verdict(980, 20, 0), verdict(980, 0, 20), verdict(0, 0, 20)];
    assert_eq!(verdicts, ["fast enough", "slow", "too slow", "no verdict yet"]);
}
