//! Commands typed on a node.

use std::collections::VecDeque;

use super::clock::Actor;

use super::world::World;
use crate::code::Code;
use crate::keeper::command::repair;
use crate::settings::relocation::Relocation;

use super::processes::Life;
use crate::settings::flags::Flags;
use crate::wire::messages::{Command, Request};

#[derive(Default)]
pub struct Commands {
    typed: u32,
    /// Each runs once the one before it has ended.
    queue: VecDeque<(Life, Vec<Request>)>,
    pub stand_in_exit: Option<String>,
}

impl Commands {
    pub fn is_running(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn life(&self) -> Option<Life> {
        self.queue.front().map(|(life, _)| *life)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.queue.front().map(|(_, requests)| requests.clone()).unwrap_or_default()
    }

    pub fn abandon(&mut self) {
        self.queue.clear();
    }
}

impl World {
    pub fn type_command(&mut self, node: usize, command: Command) {
        // Whoever types a command on one of two nodes knows what a restart costs.
        let is_rebuild = matches!(command, Command::StopForRestore | Command::Replace | Command::Create(_));
        let allow_downtime = self.site.cluster_of(node).voters().count() < 3 && !is_rebuild;
        self.type_as_given(node, command, allow_downtime);
    }

    pub fn is_asked_for_idle(&self, node: usize) -> bool {
        let step =
            self.keepers[node].process.as_ref().and_then(|process| process.status.as_ref()?.report.step.as_ref());
        step.is_some_and(|step| step.reason == Code::KeeperSilent)
    }

    pub fn type_as_given(&mut self, node: usize, command: Command, allow_downtime: bool) {
        let name = &self.site.machines[node].name;
        let words = match &command {
            Command::Repair(flags) => {
                flags.iter().fold("repair".into(), |text, (flag, value)| format!("{text} --set {flag}={value}"))
            }
            Command::Undo(_) => "repair --undo".into(),
            Command::ForgetOverrides => "repair --forget".into(),
            Command::Adopt => "repair --adopt".into(),
            Command::Defragment => "repair --defrag".into(),
            Command::Disarm => "repair".into(),
            Command::Stop => "member stop".into(),
            Command::StopForRestore => "member stop --for-restore".into(),
            Command::Replace => "member replace --local".into(),
            Command::Rehearse(new_cluster) | Command::Create(new_cluster) => {
                let verb = if new_cluster.snapshot.is_some() { "restore" } else { "recover" };
                let gone = (!new_cluster.gone.is_empty()).then(|| format!(" --gone {}", new_cluster.gone.join(",")));
                let image = new_cluster.image.as_ref().map(|image| format!(" --image {image}"));
                format!("{verb}{}{}", gone.unwrap_or_default(), image.unwrap_or_default())
            }
            Command::Start => "member start".to_owned(),
            Command::Move(relocation, peers) => {
                peers.iter().fold(format!("member move --local {}", relocation.to), |text, (name, at)| {
                    format!("{text} --peer {name}={at}")
                })
            }
        };
        let suffix = if allow_downtime { " --allow-downtime" } else { "" };
        // On a released node no keeper is there to say that it is idle, and the message asks for the flag.
        let is_told = command == Command::Defragment && self.site.raft.is_out_of_space || self.is_asked_for_idle(node);
        let others =
            self.site.nodes().filter(|other| is_told && *other != node && self.keepers[*other].installed.is_none());
        let idle: Vec<_> = others.map(|other| self.site.machines[other].name.0.clone()).collect();
        let vouched = if idle.is_empty() { String::new() } else { format!(" --idle {}", idle.join(",")) };
        self.clock.log("user", format_args!("on {name}: etcd-warden {words}{suffix}{vouched}"));
        match &command {
            Command::StopForRestore => self.checker.stop_for_restore_typed(node),
            Command::Replace => self.checker.replacement_asked(&self.site, node, true),
            Command::Create(it) => {
                self.checker.restore_typed(&self.site, node, &it.token, it.snapshot.is_none(), !it.gone.is_empty())
            }
            Command::Repair(flags) => self.checker.command_typed(node, flags),
            Command::Undo(_) => self.checker.command_typed(node, &Flags::new()),
            Command::Adopt
            | Command::ForgetOverrides
            | Command::Defragment
            | Command::Disarm
            | Command::Stop
            | Command::Start
            | Command::Move(..)
            | Command::Rehearse(_) => self.checker.command_typed(node, &Flags::new()),
        }

        let parts = match command {
            Command::Repair(flags) => repair(flags, false),
            Command::Defragment => repair(Flags::new(), true),
            Command::Move(only, ref peers) if self.site.machines[node].addresses.held.contains(&only.from) => {
                vec![Command::Move(Relocation { keeps_old: true, ..only }, peers.clone()), command]
            }
            other => vec![other],
        };
        let (life, commands) = (self.new_life(), &mut self.keepers[node].commands);
        let request = |command| {
            commands.typed += 1;
            Request { id: commands.typed.to_string(), command, allow_downtime, idle: idle.clone() }
        };
        let requests = parts.into_iter().map(request).collect();
        commands.queue.push_back((life, requests));
        self.clock.wake_in(Actor::Command(node), 1..=5);
    }

    /// The end of one request, which has no answer if it was interrupted. Says whether the command goes on.
    pub fn hang_up(&mut self, node: usize, request: &Request, answer: Option<anyhow::Result<String>>) -> bool {
        let name = &self.site.machines[node].name;
        let said = |text: &str| text.trim_start_matches(&format!("{name}: ")).to_owned();
        match &answer {
            Some(Ok(done)) if request.command == Command::Disarm && done.ends_with("no NOSPACE alarm is raised") => {}
            Some(Ok(done)) => self.clock.log(name, format_args!("the command succeeds: {}", said(done))),
            Some(Err(why)) => self.clock.log(name, format_args!("the command fails: {}", said(&why.to_string()))),
            None => self.clock.log("user", format_args!("on {name}: interrupts the command")),
        }
        self.keepers[node].process.iter_mut().for_each(|process| process.mail.inbox.request = None);
        self.last_activity = self.clock.now;
        self.ring(node);
        matches!(answer, Some(Ok(_)))
    }

    pub fn end_command(&mut self, node: usize) {
        self.keepers[node].commands.queue.pop_front();
        self.clock.wake_in(Actor::Command(node), 1..=5);
    }
}
