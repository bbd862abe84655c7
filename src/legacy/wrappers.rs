//! Follows a command through shells and launchers to etcd itself.

use super::launch::{Fault, Launch, Reader, file_name, is_etcd, is_shell};
use super::shell;
use super::view::{View, folder_of};

/// Ends a script that starts itself.
const MAX_WRAPPERS: usize = 8;
/// Each takes options and then a command.
const LAUNCHERS: [&str; 4] = ["dumb-init", "ionice", "nice", "tini"];
const ENGINES: [&str; 5] = ["ctr", "docker", "nerdctl", "podman", "rkt"];
const USUAL_PATH: [&str; 7] = ["", "/bin", "/sbin", "/usr/bin", "/usr/local/bin", "/usr/local/sbin", "/usr/sbin"];

pub fn follow(reader: &mut Reader, view: &View, launch: &mut Launch) -> Result<(), Fault> {
    for _ in 0..MAX_WRAPPERS {
        let words = launch.command.clone();
        let (program, rest) = words.split_first().ok_or_else(|| "the command is empty; start etcd in it".to_owned())?;
        let name = file_name(program);
        if is_shell(program) {
            through_shell(reader, view, launch, program, rest)?;
        } else if name == "env" {
            let (assignments, command) = rest.split_at(rest.iter().take_while(|word| word.contains('=')).count());
            let pairs = assignments.iter().filter_map(|word| word.split_once('='));
            launch.env.extend(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
            launch.command = command.to_vec();
        } else if LAUNCHERS.contains(&name) {
            reader.note(format!("`{name}` in front of etcd is not carried over"));
            let is_option = |word: &&String| word.starts_with('-') || word.parse::<u32>().is_ok();
            launch.command = rest.iter().skip_while(is_option).cloned().collect();
        } else if ENGINES.contains(&name) {
            return Err(format!(
                "etcd runs in a container of `{name}`, whose mounts are not read; import its env file, \
                 and then set each hostPath in base.volumes to the folder that `{name}` mounts there"
            )
            .into());
        } else if let Some(script) = script_at(reader, view, program) {
            shell::read(reader, view, launch, &script, words.clone()).map_err(|fault| fault.at(program))?;
        } else if is_etcd(program) {
            note_program(reader, view, program);
            return Ok(());
        } else {
            let cause = "which is neither etcd nor a shell script that can be read; start etcd directly";
            return Err(format!("the command runs `{program}`, {cause}").into());
        }
    }
    Err(format!("more than {MAX_WRAPPERS} programs start one another; start etcd directly").into())
}

fn through_shell(
    reader: &mut Reader,
    view: &View,
    launch: &mut Launch,
    program: &str,
    rest: &[String],
) -> Result<(), Fault> {
    let (mut words, mut options) = (rest.iter().peekable(), String::new());
    while let Some(option) = words.next_if(|word| word.starts_with('-')) {
        let letters = if option.starts_with("--") { "" } else { option };
        options.push_str(letters);
        if letters.contains('o') && words.next().is_some_and(|long| long == "allexport") {
            options.push('a');
        }
    }
    let first = words.next().ok_or_else(|| format!("`{program}` is given no script; start etcd directly"))?;
    let (script, mut arguments, at) = if options.contains('c') {
        (first.replace("\r\n", "\n"), Vec::new(), "the script")
    } else {
        (view.read(reader.files, first).map_err(Fault::unreadable)?, vec![first.clone()], first.as_str())
    };
    arguments.extend(words.cloned());
    let script = if options.contains('a') { format!("set -a; {script}") } else { script };
    shell::read(reader, view, launch, &script, arguments).map_err(|fault| fault.at(at))
}

/// Even a program named etcd may be a script, as it is where kubespray runs etcd in Docker.
fn script_at(reader: &Reader, view: &View, program: &str) -> Option<String> {
    // Spares the keeper from reading the whole binary.
    if is_etcd(program) && reader.context.running.is_some() {
        return None;
    }
    let text = program.starts_with('/').then(|| view.read(reader.files, program).ok())??;
    text.lines().next()?.strip_prefix("#!")?.split_whitespace().any(is_shell).then_some(text)
}

fn note_program(reader: &mut Reader, view: &View, program: &str) {
    let is_usual = file_name(program) == "etcd" && USUAL_PATH.contains(&folder_of(program));
    if matches!(view, View::Container { .. }) && (!is_usual || view.on_host(program).is_ok()) {
        reader.note(format!("the pod runs {program}; ours runs the `etcd` on the image's PATH"));
    }
}
