//! The flat fields in which the journal stores its states.

use serde::{Deserialize, Serialize};

use super::journal::{Activity, Progress, Run, Step};
use super::rebuild::Rebuild;

#[derive(Serialize, Deserialize)]
pub struct ActivityFields {
    step: Option<Box<Step>>,
    rebuild: Option<Box<Rebuild>>,
}

impl From<ActivityFields> for Activity {
    fn from(ActivityFields { step, rebuild }: ActivityFields) -> Self {
        rebuild.map(Self::Rebuild).or(step.map(Self::Step)).unwrap_or_default()
    }
}

impl From<Activity> for ActivityFields {
    fn from(activity: Activity) -> Self {
        match activity {
            Activity::Idle => Self { step: None, rebuild: None },
            Activity::Step(step) => Self { step: Some(step), rebuild: None },
            Activity::Rebuild(rebuild) => Self { step: None, rebuild: Some(rebuild) },
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct RunFields {
    held: bool,
    #[serde(default)]
    yields: bool,
}

impl From<RunFields> for Run {
    fn from(RunFields { held, yields }: RunFields) -> Self {
        match (held, yields) {
            (false, _) => Self::Running,
            (true, false) => Self::Stopped,
            (true, true) => Self::StoppedForRestore,
        }
    }
}

impl From<Run> for RunFields {
    fn from(run: Run) -> Self {
        Self { held: run != Run::Running, yields: run == Run::StoppedForRestore }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProgressFields {
    disturbed: bool,
    #[serde(default)]
    called_off: bool,
    undoing: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    interrupted: Option<Box<Step>>,
}

impl From<ProgressFields> for Progress {
    fn from(ProgressFields { disturbed, called_off, undoing, interrupted }: ProgressFields) -> Self {
        match undoing {
            Some(cause) => Self::Undoing { cause, called_off },
            None if disturbed => Self::Changed { took_over: interrupted },
            None => Self::Untouched,
        }
    }
}

impl From<Progress> for ProgressFields {
    fn from(progress: Progress) -> Self {
        let changed = Self { disturbed: true, ..Self::default() };
        match progress {
            Progress::Untouched => Self::default(),
            Progress::Changed { took_over } => Self { interrupted: took_over, ..changed },
            Progress::Undoing { cause, called_off } => Self { undoing: Some(cause), called_off, ..changed },
        }
    }
}
