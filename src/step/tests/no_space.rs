use super::*;
use crate::step::observation::Detour;
use crate::wire::journal::{Journal, Peer, Phase};
use crate::wire::messages::{Command, News, Request};

/// Asks cp1 to lift NOSPACE. cp2 has a database of 3 GiB, does not give its quota, and its keeper tells `news`
/// only after ten seconds. cp2 answers from the second `answers_from` on. The error is the reply.
fn disarm(answers_from: u32, news: Option<News>) -> Result<(), String> {
    let (mut journal, mut seen) = node();
    let own = seen.survey.own.as_mut().unwrap();
    own.alarms.insert("NOSPACE".into());
    let peer = Answer { id: "a2".into(), db_size: 3 << 30, is_leader: false, ..own.clone() };
    own.quota = Some(2 << 30);
    let roster = &mut journal.member.as_mut().unwrap().roster;
    roster.push(Peer { id: peer.id.clone(), name: "cp2".into(), ..Peer::default() });
    seen.survey.roster = Some(roster.clone());
    let mut late = news.map(|news| (peer.id.clone(), news));

    let request = Request { id: "1".into(), command: Command::Disarm, allow_downtime: false, idle: Vec::new() };
    let (inbox, mut memory) = (Inbox { request: Some(request), ..Inbox::default() }, Memory::default());
    for second in 0..60 {
        seen.now += 1_000;
        match decide(&journal, &inbox, &seen, &mut memory).action {
            Action::Disarm => return Ok(()),
            Action::Record { journal: next, .. } => journal = *next,
            Action::Wait(_) if second == answers_from => drop(seen.survey.peers.insert(peer.id.clone(), peer.clone())),
            Action::Wait(_) if second == 10 => seen.survey.news.extend(late.take()),
            _ => {}
        }
    }
    Err(journal.reply.unwrap().result.unwrap())
}

#[test]
fn the_keeper_of_a_member_that_serves_no_metrics_says_whether_it_has_room() {
    let news = |args| Some(Journal { member: Some(member_on(config("3.5.16", args))), ..Journal::default() }.news());
    assert_eq!(disarm(5, news("quota-backend-bytes: 8Gi")), Ok(()));
    assert!(disarm(5, news("")).unwrap_err().ends_with("--defrag on cp2"));
    assert!(disarm(5, None).unwrap_err().contains("gives the quota of cp2"));
}

#[test]
fn a_member_that_does_not_answer_is_not_said_to_be_short_of_room() {
    assert!(disarm(60, None).unwrap_err().contains("no answer from cp2;"));
}

#[test]
fn a_defragmentation_waits_for_a_late_detour_and_says_why_it_had_none() {
    let begins = |opens_at: u32| {
        let ((mut journal, mut seen), mut memory) = (node_of_three(0), Memory::default());
        let mut inbox = defragmenting();
        inbox.orders.order.iter_mut().for_each(|order| order.terms.hitless = true);
        let second = (0..60).find(|second| {
            seen.now += 1_000;
            seen.detour = if *second < opens_at { Detour::Unavailable("too slow".into()) } else { Detour::Open };
            let action = decide(&journal, &inbox, &seen, &mut memory).action;
            if let Action::Record { journal: next, .. } = &action {
                journal = *next.clone();
            }
            action == Action::Defragment
        });
        (second.unwrap() >= opens_at, journal.plain_path)
    };
    assert_eq!([begins(8), begins(60)], [(true, None), (false, Some("too slow".into()))]);
}

#[test]
fn a_defragmentation_that_keeps_losing_its_claim_waits_for_a_detour_only_once() {
    let ((mut journal, well), mut memory) = (node_of_three(0), Memory::default());
    let mut inbox = defragmenting();
    inbox.orders.order.iter_mut().for_each(|order| order.terms.hitless = true);
    let mut claims = 0;
    let begins = (1..60).any(|second| {
        let mut seen = Observation { now: well.now + second * 1_000, ..well.clone() };
        let is_claimed = |journal: &Journal| journal.step().is_some_and(|step| step.phase == Phase::Claimed);
        let was_claimed = is_claimed(&journal);
        seen.detour = if was_claimed { Detour::Unavailable("no NET_ADMIN".into()) } else { Detour::Closed };
        if second % 8 == 0 {
            seen.survey.peers.pop_last();
        }
        let action = decide(&journal, &inbox, &seen, &mut memory).action;
        if let Action::Record { journal: next, .. } = &action {
            journal = *next.clone();
        }
        claims += u32::from(is_claimed(&journal) && !was_claimed);
        action == Action::Defragment
    });
    assert_eq!((begins, claims), (true, 2));
}
