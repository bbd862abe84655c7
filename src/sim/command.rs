//! Commands typed on a node.

use std::collections::VecDeque;

use super::clock::{Actor, SECOND};

use super::world::World;

use crate::ids::Millis;
use crate::settings::flags::Flags;
use crate::wire::journal::Journal;
use crate::wire::messages::{Command, Request};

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
    pub fn type_command(&mut self, node: usize, command: Command) {
        // Whoever types a command on one of two nodes knows what a restart costs.
        let is_rebuild = matches!(command, Command::StopForRestore | Command::Replace | Command::Create(_));
        let allow_downtime = self.site.cluster_of(node).voters().count() < 3 && !is_rebuild;
        self.type_as_given(node, command, allow_downtime);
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
        };
        let suffix = if allow_downtime { " --allow-downtime" } else { "" };
        // On a released cluster no other keeper is there to say that it is idle, and the message asks for the flag.
        let is_released = self.api.wish.spec.as_ref().is_ok_and(|spec| !spec.is_managed());
        let is_unheard = is_released && command == Command::Defragment && self.site.raft.is_out_of_space;
        let others = self.site.machines.iter().filter(|other| is_unheard && other.name != *name);
        let idle: Vec<_> = others.map(|other| other.name.0.clone()).collect();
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
            | Command::Rehearse(_) => self.checker.command_typed(node, &Flags::new()),
        }

        let disarms = matches!(command, Command::Repair(_) | Command::Defragment) && self.site.raft.is_out_of_space;
        // Where there is no keeper, a command runs the keeper's code itself.
        self.keepers[node].is_installed = true;
        let commands = &mut self.keepers[node].commands;
        for command in std::iter::once(command).chain(disarms.then_some(Command::Disarm)) {
            commands.typed += 1;
            commands.queue.push_back(Request {
                id: commands.typed.to_string(),
                command,
                allow_downtime,
                idle: idle.clone(),
            });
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
}
