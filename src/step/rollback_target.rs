//! The manifest that a member goes back to while no revision of its own has passed the gate.

use super::observation::Observation;
use super::{adopt, clearance};
use crate::settings::flags::Flags;
use crate::wire::journal::{Manifest, Member, Step};
use crate::wire::rebuild::Rebuild;

#[derive(Clone, Copy)]
pub enum Why<'a> {
    /// A step is about to disturb the member, and notes its way back.
    Claim(&'a Observation),
    Undo(&'a Step),
    /// A command or a rebuild takes over, from this step if there is one.
    Repair(Option<&'a Step>),
    Start(Option<&'a Step>),
    CallOff(&'a Rebuild),
}

pub fn rollback_target(member: &Member, why: Why<'_>) -> Manifest {
    let good = &member.good;
    match (why, &member.upgraded) {
        // Someone else's newer image may have written the data.
        (Why::Start(_) | Why::CallOff(_), Some(upgraded)) => upgraded.clone(),
        (Why::CallOff(rebuild), None) => rebuild.way_back.as_deref().unwrap_or(good).clone(),
        (Why::Undo(step), _) => on_an_image_that_opens_the_data(step),
        (Why::Repair(step) | Why::Start(step), _) => {
            step.filter(|_| member.is_past_return()).map_or_else(|| good.clone(), on_an_image_that_opens_the_data)
        }
        // A hand edit that serves is a better place to go back to than a manifest that it may have been correcting.
        (Why::Claim(seen), _) => match (seen.manifest(), &seen.process) {
            (Some(found), Some(process))
                if member.serves(seen) && !good.is(Some(found)) && !is_untried(member, seen) =>
            {
                Manifest { stamp: process.stamp.clone(), ..adopt::as_found(member, found) }
            }
            _ => good.clone(),
        },
    }
}

/// Whether the data may no longer open in the etcd of `from`, because of this step.
pub fn is_past_return(step: &Step, from: &Manifest) -> bool {
    step.is_disturbed() && step.claim.no_return > from.config.version().map(|version| version.minor)
}

/// The step's fallback, or past the point of no return its settings on the step's image.
fn on_an_image_that_opens_the_data(step: &Step) -> Manifest {
    let Some(goal) = step.goal().filter(|_| is_past_return(step, &step.fallback)) else { return step.fallback.clone() };
    step.fallback
        .config
        .changed(&goal.config.image, &Flags::new())
        .and_then(Manifest::of)
        .unwrap_or_else(|_| goal.clone())
}

/// Whether the process that serves is from before the edit. A newer image is kept even so, since it may start at any time.
fn is_untried(member: &Member, seen: &Observation) -> bool {
    seen.edit.as_ref().is_some_and(|edit| !edit.runs) && clearance::newer_image(member, seen).is_none()
}
