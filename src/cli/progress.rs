//! What a command shows while it waits, on standard error: redrawn on a terminal, and plain lines in a pipe.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use crate::api::task::Progress;

const REDRAW_EVERY: Duration = Duration::from_millis(250);
/// A log needs no more.
const PLAIN_BYTES_EVERY: Duration = Duration::from_secs(10);

pub struct Display {
    bar: ProgressBar,
    last: RefCell<String>,
    told_bytes: Cell<Instant>,
}

impl Display {
    pub fn new() -> Self {
        let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
        Self { bar, last: RefCell::default(), told_bytes: Cell::new(Instant::now()) }
    }

    fn draw(&self, template: &str, message: String, Progress { done, total }: Progress) {
        self.bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
        self.bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
        self.bar.set_message(message);
        self.bar.enable_steady_tick(REDRAW_EVERY);
    }

    fn is_news(&self, line: &str) -> bool {
        !line.is_empty() && self.last.replace(line.to_owned()) != line
    }

    /// A line that stays, unless it is the one before.
    pub fn say(&self, line: &str) {
        if self.is_news(line) {
            self.bar.suspend(|| eprintln!("{line}"));
        }
    }

    pub fn rollout(&self, table: &str, members: Progress, line: &str) {
        if !self.bar.is_hidden() {
            self.draw("{msg}\n{bar:40} {pos}/{len} updated  {elapsed}", format!("{table}\n{line}"), members);
        } else if self.is_news(line) {
            let share = (members.total > 0).then(|| format!("{}/{} updated  ", members.done, members.total));
            eprintln!("{:>5.1}s  {}{line}", self.bar.elapsed().as_secs_f64(), share.unwrap_or_default());
        }
    }

    pub fn bytes(&self, progress: Progress) {
        if progress.total == 0 {
            return self.bar.finish_and_clear();
        }
        if self.bar.length() != Some(progress.total) || self.bar.position() > progress.done {
            self.draw("{bar:40} {bytes} of {total_bytes}, {eta} left", String::new(), progress);
            self.bar.reset_eta();
        }
        self.bar.set_position(progress.done);
        if self.bar.is_hidden() && self.told_bytes.get().elapsed() >= PLAIN_BYTES_EVERY {
            self.told_bytes.set(Instant::now());
            eprintln!("{} of {}", HumanBytes(progress.done), HumanBytes(progress.total));
        }
    }
}
