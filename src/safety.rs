//! Whether a member may be stopped: P1 and P2. The operator asks with reports, and the keeper with fresh answers.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Serving,
    Corrupt,
    /// It does not serve, though a process that runs may still be voting.
    Down {
        process_runs: bool,
    },
    Unknown,
}

/// What a member's keeper is known to be doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doing {
    Nothing,
    Step,
    /// It does not say, and nothing else keeps it from beginning a step.
    Unknown,
}

pub struct Voter<K> {
    pub key: K,
    /// Of a learner, only its keeper's step counts.
    pub votes: bool,
    pub condition: Condition,
    pub doing: Doing,
}

pub struct Voters<K> {
    pub all: Vec<Voter<K>>,
    /// The cluster has just served, whether or not any of these is seen to.
    pub has_served: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Restart,
    Remove,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Unsafe<K> {
    /// With this many voters the cluster stops.
    Downtime(usize),
    VoteNeeded,
    OnlyMember,
    Corrupt(K),
    Unhealthy(K),
    Silent(K),
    InStep(K),
}

pub fn quorum(voters: usize) -> usize {
    voters / 2 + 1
}

/// Whether so many voters still have their quorum without one.
pub fn can_spare_one(voters: usize) -> bool {
    voters > quorum(voters)
}

/// A member that is not among the `voters` is treated like one that serves.
pub fn may_stop<K: Copy + PartialEq>(
    voters: &Voters<K>,
    who: K,
    how: Stop,
    allows_downtime: bool,
) -> Result<(), Unsafe<K>> {
    let voting = || voters.all.iter().filter(|it| it.votes);
    let others = || voting().filter(|it| it.key != who);
    let (remaining, serving) = (others().count(), others().filter(|it| it.condition == Condition::Serving).count());
    let own = voters.all.iter().find(|it| it.key == who).map_or(Condition::Serving, |it| it.condition);
    let is_precious = matches!(own, Condition::Serving | Condition::Unknown);
    let runs = own != Condition::Down { process_runs: false };
    match how {
        // Its process may still be voting, or it may be only its own keeper that is blind.
        Stop::Restart if !is_precious => {
            let is_needed = runs && (serving > 0 || voters.has_served) && serving < quorum(remaining + 1);
            return if is_needed && !allows_downtime { Err(Unsafe::VoteNeeded) } else { Ok(()) };
        }
        Stop::Restart if !can_spare_one(voting().count()) && !allows_downtime => {
            return Err(Unsafe::Downtime(voting().count()));
        }
        Stop::Remove if remaining == 0 => return Err(Unsafe::OnlyMember),
        Stop::Restart | Stop::Remove => {}
    }
    if let Some(other) = others().find(|it| it.condition == Condition::Corrupt && is_precious) {
        return Err(Unsafe::Corrupt(other.key));
    }
    // Those that remain must hold all the data, and be a quorum.
    let is_unfit =
        |it: &&Voter<K>| if it.key == who { own == Condition::Unknown } else { it.condition != Condition::Serving };
    if let Some(unfit) = voting().find(is_unfit).filter(|_| is_precious || serving < quorum(remaining)) {
        return Err(Unsafe::Unhealthy(unfit.key));
    }
    if let Some(other) = others().find(|it| it.doing == Doing::Unknown) {
        return Err(Unsafe::Silent(other.key));
    }
    let in_step = voters.all.iter().find(|it| it.doing == Doing::Step && it.key != who);
    in_step
        .filter(|_| is_precious || runs && !can_spare_one(remaining))
        .map_or(Ok(()), |it| Err(Unsafe::InStep(it.key)))
}

#[test]
fn which_stops_are_safe() {
    use Stop::{Remove, Restart};
    use Unsafe::*;
    // The first is to stop. S serves, and so do those in a sTep or with a Quiet keeper. D is down, R only runs,
    // C is corrupt, U unknown, and L a learner in a step.
    let voter = |(key, letter)| Voter {
        key,
        votes: letter != 'L',
        condition: match letter {
            'S' | 'T' | 'Q' => Condition::Serving,
            'C' => Condition::Corrupt,
            'U' => Condition::Unknown,
            _ => Condition::Down { process_runs: letter == 'R' },
        },
        doing: match letter {
            'T' | 'L' => Doing::Step,
            'Q' => Doing::Unknown,
            _ => Doing::Nothing,
        },
    };
    for (members, how, consent, has_served, expected) in [
        ("SSS", Restart, false, false, Ok(())),
        ("SSSSD", Restart, true, false, Err(Unhealthy(4))),
        ("USS", Restart, true, false, Err(Unhealthy(0))),
        ("SS", Restart, false, false, Err(Downtime(2))),
        ("SS", Restart, true, false, Ok(())),
        ("STQ", Restart, false, false, Err(Silent(2))),
        ("SSSL", Restart, false, false, Err(InStep(3))),
        ("DSD", Restart, false, true, Ok(())),
        ("RSD", Restart, false, false, Err(VoteNeeded)),
        ("RDD", Restart, false, true, Err(VoteNeeded)),
        ("RDD", Restart, false, false, Ok(())),
        ("RST", Restart, false, false, Ok(())),
        ("SL", Remove, true, false, Err(OnlyMember)),
        ("SSC", Remove, false, false, Err(Corrupt(2))),
        ("CSS", Remove, false, false, Ok(())),
        ("DSD", Remove, true, false, Err(Unhealthy(2))),
        ("DSSSD", Remove, false, false, Ok(())),
        ("RST", Remove, false, false, Err(InStep(2))),
        ("DST", Remove, false, false, Ok(())),
    ] {
        let voters = Voters { all: members.chars().enumerate().map(voter).collect(), has_served };
        assert_eq!(may_stop(&voters, 0, how, consent), expected, "{members} {how:?}");
    }
}
