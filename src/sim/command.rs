//! Commands typed on a node, and the administrator who mends what is left broken at the end.

use std::collections::VecDeque;

use super::clock::{Actor, Millis, SECOND};
use super::pod::{FLAW_FLAG, SOUND_VALUE};
use super::world::World;
use crate::render::MANIFEST_FILE;
use crate::settings::flags::Flags;
use crate::step::journal::Journal;
use crate::step::{Request, Task};

/// After this, whoever typed the command presses Ctrl-C.
const PATIENCE: Millis = 240 * SECOND;

#[derive(Default)]
pub struct Commands {
    typed: u32,
    /// Each runs once the one before it has ended.
    queue: VecDeque<Request>,
    gives_up_at: Option<Millis>,
}

impl Commands {
    pub fn is_running(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn abandon(&mut self) {
        self.queue.clear();
        self.gives_up_at = None;
    }
}

impl World {
    pub fn type_command(&mut self, node: usize, task: Task) {
        let name = &self.site.machines[node].name;
        let words = match &task {
            Task::Repair(flags) => {
                flags.iter().fold("repair".into(), |text, (flag, value)| format!("{text} --set {flag}={value}"))
            }
            Task::ForgetOverrides => "repair --forget".into(),
            Task::Defragment => "repair --defrag".into(),
            Task::Disarm => "repair".into(),
            Task::Stop => "member stop".into(),
            Task::Yield => "member stop --for-restore".into(),
            Task::Replace => "member replace --local".into(),
            Task::Rehearse(founding) | Task::Found(founding) => {
                if founding.snapshot.is_some() { "restore" } else { "recover" }.into()
            }
            Task::Start => "member start".to_owned(),
        };
        // Whoever types a command on one of two nodes knows what a restart costs.
        let allow_downtime = self.site.machines.len() < 3;
        let suffix = if allow_downtime { " --allow-downtime" } else { "" };
        self.clock.log("user", format_args!("on {name}: etcd-warden {words}{suffix}"));
        let no_flags = Flags::new();
        self.checker.command_typed(
            node,
            if let Task::Repair(flags) = &task { flags } else { &no_flags },
            allow_downtime,
        );

        let disarms = matches!(task, Task::Repair(_) | Task::Defragment) && self.site.raft.is_out_of_space;
        // Where there is no keeper, a command runs the keeper's code itself.
        self.keepers[node].is_installed = true;
        let commands = &mut self.keepers[node].commands;
        for task in std::iter::once(task).chain(disarms.then_some(Task::Disarm)) {
            commands.typed += 1;
            commands.queue.push_back(Request { id: commands.typed.to_string(), task, allow_downtime });
        }
        self.clock.wake_in(Actor::Keeper(node), 1..=5);
    }

    /// The request of the command that is running on the node.
    pub fn current_command(&mut self, node: usize, journal: &Journal) -> Option<Request> {
        let (commands, name) = (&mut self.keepers[node].commands, &self.site.machines[node].name);
        let running = commands.queue.front()?;
        let reply = journal.reply.as_ref().filter(|reply| reply.request == running.id);
        if reply.is_some() || commands.gives_up_at.is_some_and(|time| time <= self.clock.now) {
            match reply.map(|reply| &reply.result) {
                Some(Ok(answer)) => self.clock.log(name, format_args!("the command succeeds: {answer}")),
                Some(Err(why)) => self.clock.log(name, format_args!("the command fails: {why}")),
                None => self.clock.log("user", format_args!("on {name}: interrupts the command")),
            }
            commands.queue.pop_front();
            commands.gives_up_at = None;
        }
        let request = commands.queue.front()?.clone();
        self.clock.wake_at(Actor::Keeper(node), *commands.gives_up_at.get_or_insert(self.clock.now + PATIENCE));
        Some(request)
    }

    fn remove_orphaned_standbys(&mut self) -> bool {
        let is_orphaned = |node: &usize| {
            let waits = self.site.machines[*node].beside.as_ref().is_some_and(|pod| pod.config.awaits.is_some());
            let keeper = &self.keepers[*node];
            waits
                && keeper.is_installed
                && keeper.journal().member.as_ref().is_none_or(|member| member.identity.is_none())
        };
        let nodes: Vec<_> = self.site.nodes().filter(is_orphaned).collect();
        for &node in &nodes {
            self.clock.log("user", format_args!("on {}: removes {MANIFEST_FILE}", self.site.machines[node].name));
            self.site.remove_file(node, MANIFEST_FILE, &mut self.clock);
            self.last_activity = self.clock.now;
        }
        self.settle();
        !nodes.is_empty()
    }

    /// Does on the nodes what the messages advise. Says whether anything needed it.
    pub fn administer(&mut self) -> bool {
        if self.remove_orphaned_standbys() {
            return true;
        }
        let broken: Vec<_> = self.site.nodes().filter(|node| !self.site.votes(*node)).collect();
        let is_full = broken.is_empty() && self.site.raft.is_out_of_space;
        let full: Vec<_> = self.site.nodes().filter(|_| is_full).collect();
        for &node in &broken {
            let member = self.keepers[node].journal().member.as_ref();
            let is_flawed =
                member.is_some_and(|member| super::pod::Flaw::named(member.good.config.flag(FLAW_FLAG)).is_some());
            let flags = Flags::from_iter(is_flawed.then(|| (FLAW_FLAG.into(), SOUND_VALUE.into())));
            let is_held = member.is_some_and(|member| member.held);
            self.type_command(node, if is_held { Task::Start } else { Task::Repair(flags) });
        }
        full.iter().for_each(|node| self.type_command(*node, Task::Defragment));
        self.last_activity = self.clock.now;
        !broken.is_empty() || !full.is_empty()
    }
}
