mod backups;
mod beside_kubeadm;
mod change_log;
mod day_two;

use super::*;
use crate::api::cluster::{Ledger, MemberStatus, OpenOrder};
use crate::api::member::{OrderId, Verb};
use crate::api::report::Failure;

fn spec(text: &str) -> Result<Spec, Invalid> {
    crate::settings::yaml::parse::<Spec>(text).unwrap().normalized()
}

fn view(text: &str) -> View {
    View { generation: 1, spec: spec(text), now: "2027-01-01T00:00:00Z".into(), ..View::of(Spec::default()) }
}

/// Performs the planner's writes until it has none, and returns them.
fn converge(view: &mut View) -> Vec<Action> {
    let mut actions = Vec::new();
    while let Some(action) = plan(view, &Targets::of(view)) {
        match action.clone() {
            Action::SaveRevision { revision, number } => drop(view.revisions.insert(revision.name(), number)),
            Action::WriteStatus(status) => view.status = *status,
            Action::CreateMember(node) => drop(view.members.insert(node, MemberView::default())),
            Action::WriteMember(node, spec) => view.members.get_mut(&node).unwrap().spec = *spec,
            Action::DeleteMember(node) => drop(view.members.remove(&node)),
            Action::PruneRevision(name) => drop(view.revisions.remove(&name)),
            Action::CreateTask(name, spec) => {
                let task =
                    TaskView { uid: name.clone(), created: view.now.clone(), spec, status: TaskStatus::default() };
                view.tasks.insert(name, task);
            }
            Action::WriteTask(name, status) => view.tasks.get_mut(&name).unwrap().status = *status,
            Action::SetBudget(count) => {
                view.budget = count.map(|min_available| BudgetView { min_available, allows_one: true })
            }
            Action::CreateGuard(node) => drop(view.guards.insert(node, Guard::Ready)),
            other => panic!("{other:?}"),
        }
        actions.push(action);
        assert!(actions.len() < 50, "{actions:#?}");
    }
    actions
}

fn with_report(view: &mut View, report: Report) {
    view.nodes.insert("cp1".into(), NodeView { ready: true, ..NodeView::default() });
    view.members.insert("cp1".into(), MemberView { report: Some(report), ..MemberView::default() });
}

fn order(sequence: u32) -> OrderId {
    OrderId { epoch: 1, sequence }
}

#[test]
fn key_order_and_rollout_terms_make_no_revision() {
    let mut view = view("args: {log-level: warn, snapshot-count: 5000}");
    converge(&mut view);
    view.spec = spec("{rollout: {deadlineSeconds: 60}, args: {snapshot-count: '5000', log-level: warn}}");
    assert_eq!(converge(&mut view), []);
}

#[test]
fn going_back_to_a_stored_revision_keeps_its_number() {
    let mut view = view("{}");
    for (text, number) in [("{}", 1), ("args: {log-level: warn}", 2), ("{}", 1), ("args: {log-level: info}", 3)] {
        view.spec = spec(text);
        converge(&mut view);
        assert_eq!(view.status.target_revision, Some(number));
    }
}

#[test]
fn pruning_never_removes_a_revision_in_use() {
    let mut view = view("revisionHistoryLimit: 1");
    view.revisions = (1..=6).map(|number| (format!("r{number}"), number)).collect();
    view.status.members = vec![MemberStatus { revision: Some(3), ..MemberStatus::default() }];
    (view.status.current_revision, view.status.previous_revision) = (Some(2), Some(1));
    view.status.target_revision = Some(5);
    let mut pruned = Vec::new();
    while let Some(Action::PruneRevision(name)) = prune(&view) {
        view.revisions.remove(&name);
        pruned.push(name);
    }
    assert_eq!(pruned, ["r4", "r6", "r1"], "the one that `rollout undo` needs goes last");
}

#[test]
fn an_entry_that_may_be_misspelt_is_warned_of_and_stops_nothing() {
    let mut view = view("nodes: [{name: control-plain-1}]");
    view.nodes.insert("control-plane-1".into(), NodeView::default());
    converge(&mut view);
    let condition = view.status.condition("NeedsAttention").unwrap();
    assert!(condition.message.contains("did you mean control-plane-1") && !view.status.is("Stalled"), "{condition:?}");
}

#[test]
fn a_node_ahead_of_the_ledger_means_a_restored_api_until_someone_resumes() {
    let mut view = view("{}");
    view.status.ledger.last = order(2);
    with_report(&mut view, Report { taken: order(9), ..Report::default() });
    converge(&mut view);
    assert!(view.status.ledger.restored);
    assert_eq!(view.status.ledger.last.epoch, 2);
    view.steering.resumed_epoch = Some(2);
    converge(&mut view);
    assert!(!view.status.ledger.restored);
}

#[test]
fn a_dead_keeper_keeps_the_slot() {
    let mut view = view("{}");
    let open = OpenOrder { task: None, id: order(1), verb: Verb::Withdraw, stamp: None, fix: false, until: None };
    let open = BTreeMap::from([("cp1".into(), open)]);
    view.status.ledger = Ledger { last: order(1), slot: Some("cp1".into()), open, ..Ledger::default() };
    for (keeper_down, slot) in [(true, Some("cp1".into())), (false, None)] {
        with_report(&mut view, Report { taken: order(1), keeper_down, ..Report::default() });
        converge(&mut view);
        assert_eq!(view.status.ledger.slot, slot);
    }
}

#[test]
fn a_failure_counts_against_its_revision_whatever_the_stamp_and_no_other() {
    for (revision, counts) in [(1, true), (7, false)] {
        let mut view = view("{}");
        converge(&mut view);
        view.status.ledger.last = order(1);
        let failure = Failure {
            order: order(1),
            revision,
            stamp: Some("before a repair".into()),
            message: "no".into(),
            rollout: None,
        };
        with_report(&mut view, Report { taken: order(1), failure: Some(failure), ..Report::default() });
        converge(&mut view);
        assert_eq!(view.status.is("Degraded"), counts);
    }
}
