//! Brings each EtcdMember in line with the ledger.

use super::budget::Budget;
use super::choose::Outlook;
use super::roll_call::{Seat, Standing};
use super::tasks::Tasks;
use super::{Action, backups, kubeadm};
use crate::api::cluster::Grant;
use crate::api::member::{Directions, EtcdMemberSpec, Order, Terms, Verb};
use crate::ids::MemberId;
use crate::settings::version::Version;

/// The next write: what an order needs first, then the order, then everything else that nodes are told.
pub fn next(budget: &Budget<'_>, revision: Option<i64>, outlook: &Outlook) -> Option<Action> {
    let mut lesser = None;
    let tasks = Tasks { view: budget.view, roll: budget.roll, ledger: &budget.view.status.ledger };
    let spec = budget.view.spec.as_ref().ok();
    for seat in &budget.roll.seats {
        let Some(current) = budget.view.members.get(seat.node).map(|member| &member.spec) else { continue };
        let grant = budget.view.status.ledger.open.get(seat.node);
        let grant = grant.filter(|grant| current.order.as_ref().is_none_or(|order| order.id < grant.id));
        let order = match grant.map(|grant| (grant, budget.toll(seat.node, grant))) {
            Some((_, Some(Ok(action)))) if budget.view.may(&action) => return Some(action),
            Some((grant, None)) => Some(order(budget, seat, grant, revision)),
            Some((_, Some(_))) | None => None,
        };
        let is_cordoned = |seat: &Seat<'_>| {
            budget.view.nodes.get(seat.node).is_some_and(|node| node.cordoned && !node.cordoned_by_us)
        };
        let rolls_back = outlook.rolls_back.contains(seat.node);
        let has_order = order.is_some();
        let wanted = EtcdMemberSpec {
            preflight: seat
                .target
                .filter(|_| outlook.preflight.contains(seat.node))
                .map(|target| target.config.clone()),
            // Only once the status has stopped telling the legacy member's owner that it may go.
            dismiss_standby: budget.view.status.observed_annotations.restore_legacy,
            order: order.or_else(|| current.order.clone()),
            matched_overrides: seat.target.map(|target| target.matched_overrides.clone()).unwrap_or_default(),
            hand_over_to: if is_cordoned(seat) { successors(budget, |_| true) } else { Vec::new() },
            join_image: join_image(budget, seat).filter(|image| may_have_to_join(seat, image)),

            certificates: spec.map(|spec| spec.certificates).or(current.certificates),
            follows_kubeadm: match spec.filter(|_| budget.view.typo.is_none()) {
                Some(spec) => kubeadm::following(budget.view, spec, seat.node),
                None => current.follows_kubeadm.clone(),
            },
            allow_downtime: spec.map(|spec| spec.rollout.allow_downtime).or(current.allow_downtime),
            rolls_back,
            awaits_drain: rolls_back && budget.roll.voters().any(|other| other.node != seat.node && is_cordoned(other)),
            ..with_errand(&tasks, seat, current)
        };
        if let Some(write) = write(&tasks, seat, current, wanted) {
            if has_order {
                return Some(write);
            }
            lesser.get_or_insert(write);
        }
    }
    lesser
}

/// The next write that needs no ledger, for while that cannot be written.
pub fn errands(tasks: &Tasks<'_, '_>) -> Option<Action> {
    tasks.roll.seats.iter().find_map(|seat| {
        let current = &tasks.view.members.get(seat.node)?.spec;
        write(tasks, seat, current, with_errand(tasks, seat, current))
    })
}

fn with_errand(tasks: &Tasks<'_, '_>, seat: &Seat<'_>, current: &EtcdMemberSpec) -> EtcdMemberSpec {
    let directory = tasks.view.backup().map(|backup| &backup.directory);
    EtcdMemberSpec {
        errand: tasks.errand_for(seat),
        backup_directory: directory.or(current.backup_directory.as_ref()).cloned(),
        discard: backups::discard(tasks, seat),
        ..current.clone()
    }
}

fn write(tasks: &Tasks<'_, '_>, seat: &Seat<'_>, current: &EtcdMemberSpec, wanted: EtcdMemberSpec) -> Option<Action> {
    let write = (wanted != *current).then(|| Action::WriteMember(seat.node.clone(), Box::new(wanted)));
    write.filter(|write| tasks.view.may(write))
}

fn order(budget: &Budget<'_>, seat: &Seat<'_>, grant: &Grant, revision: Option<i64>) -> Order {
    let target = seat.target.filter(|target| grant.stamp.as_ref() == Some(&target.stamp));
    let status = &budget.view.status;
    let rollout = match grant.verb {
        Verb::RollBack => seat.report.way_back.as_ref().and_then(|way_back| way_back.rollout),
        // What every member has run already is not taken from them because one node fails on it.
        Verb::Apply if status.current_revision != revision => Some(status.ledger.rollout),
        _ => None,
    };
    Order {
        id: grant.id,
        rollout,
        verb: if target.is_some_and(|target| target.is_original) { Verb::Restore } else { grant.verb },
        config: target.map(|target| target.config.clone()),
        revision: revision.unwrap_or_default(),
        adoption: seat.report.adoption.clone(),
        mend: grant.mend,
        successors: successors(budget, |seat| seat.is_updated()),
        terms: budget.view.spec.as_ref().map(|spec| Terms::from(&spec.rollout)).unwrap_or_default(),
        task: grant.task.clone(),
        directions: (grant.verb == Verb::Replace).then(|| directions(budget, seat)).flatten(),
    }
}

fn directions(budget: &Budget<'_>, seat: &Seat<'_>) -> Option<Directions> {
    let others = || budget.roll.healthy().filter(|other| other.node != seat.node).map(|other| other.report);
    let urls = others().filter_map(|other| Some((other.member_id.clone()?, other.base.as_ref()?.client_urls.clone())));
    let cluster = others().next()?.cluster_id.clone()?;
    Some(Directions { cluster, client_urls: urls.collect(), image: join_image(budget, seat) })
}

/// The API may take no write by the time that a member which is behind has to be replaced.
fn may_have_to_join(seat: &Seat<'_>, image: &str) -> bool {
    let is_behind = seat.version().zip(Version::in_tag(image)).is_some_and(|(own, others)| own.minor < others.minor);
    seat.is_returning || seat.is_wiped() || is_behind
}

/// The node's target image, or else another node's, if it has the minor that the others run.
fn join_image(budget: &Budget<'_>, seat: &Seat<'_>) -> Option<String> {
    let others = || budget.roll.healthy().filter(|other| other.node != seat.node);
    let minor = others().filter_map(Seat::version).min()?.minor;
    let targets = seat.target.into_iter().chain(others().filter_map(|other| other.target));
    let mut configs = targets.map(|target| &target.config);
    configs.find(|config| config.version().is_some_and(|it| it.minor == minor)).map(|config| config.image.clone())
}

/// The members that may take the leadership, updated ones first. A cordoned node may be about to reboot.
fn successors(budget: &Budget<'_>, fits: impl Fn(&Seat<'_>) -> bool) -> Vec<MemberId> {
    let stays = |seat: &&Seat<'_>| budget.view.nodes.get(seat.node).is_some_and(|node| !node.cordoned);
    let mut seats: Vec<_> =
        budget.roll.voters().filter(stays).filter(|seat| fits(seat) && seat.standing != Standing::Broken).collect();
    seats.sort_by_key(|seat| !seat.is_updated());
    seats.into_iter().filter_map(|seat| seat.report.member_id.clone()).collect()
}
