//! EtcdTasks in the API, and the commands that create them.

use std::rc::Rc;

use super::api::Key;
use super::world::World;
use crate::api::task::{EtcdTaskSpec, Job, Origin, TaskStatus};
use crate::plan::TaskView;

pub fn describe(spec: &EtcdTaskSpec) -> String {
    let target = spec.target.as_ref().map(|target| format!(" of {target}")).unwrap_or_default();
    format!("{:?}{target} ({:?})", spec.action, spec.origin)
}

impl World {
    /// A command that goes through the API.
    pub fn ask_for(&mut self, words: &str, action: Job, node: Option<usize>) {
        let target = node.map(|node| self.site.machines[node].name.0.clone());
        let words = format!("{words} {}", target.as_deref().unwrap_or_default());
        self.ask(words.trim_end(), EtcdTaskSpec::new(action, target, Origin::User));
    }

    pub fn ask(&mut self, words: &str, task: EtcdTaskSpec) {
        self.clock.log("user", words);
        if !task.action.is_node_job() {
            self.checker.task_asked();
        }
        if task.action == Job::Defragment {
            self.checker.defrag_asked();
        }
        let name = format!("user-{}", self.api.version(Key::Tasks));
        self.create_task(name, task);
        self.api.publish(Key::Tasks, &mut self.clock);
    }

    pub fn create_task(&mut self, name: String, spec: EtcdTaskSpec) {
        let uid = format!("task-{}", self.api.version(Key::Tasks));
        let task = TaskView { uid, created: self.clock.date(), spec, status: TaskStatus::default() };
        Rc::make_mut(&mut self.api.tasks).insert(name, task);
    }

    pub fn write_task(&mut self, name: &str, status: TaskStatus) {
        let Some(task) = Rc::make_mut(&mut self.api.tasks).get_mut(name) else { return };
        if status.phase.is_final() {
            self.clock.log("task", format_args!("{} {:?}: {}", describe(&task.spec), status.phase, status.message));
        }
        task.status = status;
    }
}
