//! Whether a cluster may be created here, and what the user is told first.

use crate::safety::quorum;
use crate::step::observation::Observation;
use crate::step::restore_tools;
use crate::wire::journal::{Manifest, Member, Peer};
use crate::wire::rebuild::NewCluster;

impl NewCluster {
    /// Refuses while the members that may be running could make a quorum, and says what to stop.
    pub fn check_old_cluster(&self, member: &Member, seen: &Observation) -> Result<(), String> {
        const STOP: &str = "`etcd-warden member stop --for-restore`";
        let survey = &seen.survey;
        if let Some((other, name)) =
            survey.strangers.iter().find_map(|it| Some((it, it.name.as_ref()?)).filter(|_| it.answer.serves))
        {
            return Err(format!("{name} serves another cluster, {}; run {STOP} there", other.answer.cluster));
        }
        let may_run = |peer: &&Peer| {
            let is_down = survey.refusing.is(|all| all.contains(&peer.id)) || self.gone.contains(&peer.label());
            survey.peers.contains_key(&peer.id) || !is_down
        };
        let (running, silent): (Vec<_>, Vec<_>) =
            member.other_voters().filter(may_run).partition(|peer| survey.peers.contains_key(&peer.id));
        let others = running.len() + silent.len();
        // A node that is joining, or has been removed, is no voter.
        let needed = quorum(member.roster.iter().filter(|peer| !peer.learner).count());
        if others == 0 || others + usize::from(member.votes() && member.answer(seen).is_some()) < needed {
            return Ok(());
        }
        let names = |peers: &[&Peer]| peers.iter().map(|peer| peer.label()).collect::<Vec<_>>();
        let stop = (!running.is_empty()).then(|| format!("Run {STOP} on {}.", names(&running).join(" and ")));
        let swear = (!silent.is_empty()).then(|| {
            let (list, all) = (names(&silent).join(" and "), [self.gone.clone(), names(&silent)].concat().join(","));
            format!("There is no answer from {list}: stop etcd or the machine there, and then add `--gone {all}`.")
        });
        let remedies: Vec<_> = stop.into_iter().chain(swear).collect();
        Err(format!("the old cluster may still have quorum. {}", remedies.join(" ")))
    }

    /// What would be done, for the command to show before it asks.
    pub fn rehearse(&self, member: &Member, goal: &Manifest, seen: &Observation) -> Result<String, String> {
        if let Some(name) = self.gone.iter().find(|name| member.other_voters().all(|peer| peer.label() != **name)) {
            let known: Vec<_> = member.other_voters().map(Peer::label).collect();
            return Err(format!("--gone: {name} is no other member; those are {}", known.join(", ")));
        }
        let minors = self.snapshot.as_ref().and_then(|snapshot| snapshot.minor).zip(goal.config.version());
        if let Some((from, to)) = minors.filter(|(from, to)| !(*from..=from + 1).contains(&to.minor)) {
            return Err(format!(
                "etcd {to} cannot open a snapshot of 3.{from}; pass --image with a release of 3.{from}"
            ));
        }
        if let Some(fault) = restore_tools::fault(member, &goal.config.image).filter(|_| self.tools_image.is_none()) {
            return Err(format!("{fault}; {}", restore_tools::remedy(&goal.config)));
        }
        let mut lines = Vec::new();
        if self.snapshot.is_none() {
            check_survivor(member, goal, seen)?;
            lines.extend(warnings(member, seen));
        }
        self.check_old_cluster(member, seen)?;
        let data_dir = goal.config.host_path_of("data-dir").unwrap_or_default();
        let source = if self.snapshot.is_some() { "the snapshot" } else { "a copy of this member's database" };
        let others: Vec<_> = member.other_voters().map(Peer::label).collect();
        lines.push(format!("This member stops, and its data is set aside in {data_dir}."));
        lines.push(format!("It creates a new cluster from {source}, on {}. Later writes are lost.", goal.config.image));
        lines.push(match others.is_empty() {
            true => "This node knows of no other member. If there are any, make sure that they are stopped.".into(),
            false => format!("Once they can reach it, {} set their own data aside and join it.", others.join(" and ")),
        });
        lines.push("This node's kubelet and API server may be restarted.".into());
        Ok(lines.join("\n"))
    }
}

fn check_survivor(member: &Member, goal: &Manifest, seen: &Observation) -> Result<(), &'static str> {
    let minor = |manifest: &Manifest| manifest.config.version().map(|version| version.minor);
    if !seen.has_data {
        Err("this member has no data; mount its disk, or run this on a node that has. Only if none has, use `restore`")
    } else if member.serves(seen) {
        Err("the member serves, so the cluster has its quorum and needs no recovery")
    } else if !member.votes() && !member.roster.is_empty() {
        Err(
            "this node is no voter, so its data may be old or partial; run this on one that is. Only if none has data, use `restore`",
        )
    } else if minor(goal) < minor(&member.good) {
        Err("an older minor cannot open this member's data")
    } else {
        Ok(())
    }
}

fn warnings(member: &Member, seen: &Observation) -> Vec<String> {
    let own = member.answer(seen).map(|own| own.applied);
    let warning = |peer: &Peer| {
        let (name, applied) = (peer.label(), seen.survey.peers.get(&peer.id)?.applied);
        match own {
            Some(own) if applied <= own => None,
            Some(own) => {
                Some(format!("WARNING: {name} is {} entries further ahead; recover there to keep them.", applied - own))
            }
            None => Some(format!("WARNING: {name} answers and this member does not, so it may be further ahead.")),
        }
    };
    let unreplayed = (seen.process.is_none() && !member.is_held()).then(|| {
        "WARNING: etcd is not running. If it was killed, its last tenth of a second is only in its log, and is lost.".into()
    });
    member.other_voters().filter_map(warning).chain(unreplayed).collect()
}
