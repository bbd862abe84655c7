//! What the change log costs etcd, how fast it is replayed, and the memory of `usage`.

use std::cell::Cell;
use std::fs;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::lab::{self, Lab, ON_NODE};
use crate::support::s3::S3;
use crate::support::witness::{etcd_client, inside};
use crate::support::{WARDEN, printed, until};
use crate::{Targets, median};

const CLIENTS: usize = 48;
const KEYS: u64 = 5_000;
const ROUNDS: usize = 11;
const ROUND: Duration = Duration::from_secs(5);
/// At the start of a load, which does not count.
const WARM_UP: Duration = Duration::from_secs(2);
/// One minute of the load that replay is held against.
const SMALL_LOG: u64 = 60 * LOAD;
const LOAD: u64 = 500;
const SENT: &str = "var/lib/etcd-warden/spool/sent";
const WRITER: &[u8] = b"/proc/self/exe\0change-log\0";

/// Writes of 1 KiB, of which a quarter is digests, through every member and as fast as etcd takes them. Returns how
/// many a second, and the processor's seconds that each cost this client.
fn write(lab: &Lab, is_done: impl Fn(u64, Duration) -> bool + Send + 'static) -> (f64, f64) {
    let members: Vec<_> = lab.nodes().iter().map(|node| lab.socket(node, 2379)).collect();
    let load = inside(async move || {
        let (clients, count) = (join_all(members.into_iter().map(etcd_client)).await, Cell::new(0));
        let began = Instant::now();
        let one = async |index: usize| {
            let mut client = clients[index % clients.len()].kv_client();
            while !is_done(count.get(), began.elapsed()) {
                let number = count.replace(count.get() + 1);
                let value = format!("{:x}", Sha256::digest(format!("{began:?}{number}"))).repeat(12);
                let digests: String =
                    (0..4).map(|part| format!("{:x}", Sha256::digest(format!("{value}{part}")))).collect();
                client.put(format!("/bench/{}", number % KEYS), value + &digests, None).await.unwrap();
            }
        };
        let reading = || {
            let used = fs::read_to_string("/proc/thread-self/schedstat").unwrap();
            [
                count.get() as f64,
                began.elapsed().as_secs_f64(),
                used.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9,
            ]
        };
        let warm = async {
            tokio::time::sleep(WARM_UP).await;
            reading()
        };
        let (start, end) = (tokio::join!(warm, join_all((0..CLIENTS).map(one))).0, reading());
        let [writes, seconds, used] = [0, 1, 2].map(|index| end[index] - start[index]);
        (writes / seconds, used / writes)
    });
    load.join().unwrap()
}

/// The peak resident MiB of each process with this command line. The lab's processes show in the host's /proc.
fn peaks(is_meant: impl Fn(&[u8]) -> bool) -> Vec<f64> {
    let peak = |entry: fs::DirEntry| {
        fs::read(entry.path().join("cmdline")).ok().filter(|line| is_meant(line))?;
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        Some(
            status
                .lines()
                .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok())?
                / 1024.0,
        )
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(peak).collect()
}

fn writers_peak() -> f64 {
    peaks(|line| line == WRITER).into_iter().fold(f64::NAN, f64::max)
}

/// Runs etcd-warden after `before`, and returns its seconds, its peak resident MiB and what it printed.
fn timed(lab: &Lab, before: &[&str], program: &str, args: &[&str]) -> (f64, f64, String) {
    let (start, mut peak) = (format!("{program}\0{}\0", args[0]), f64::NAN);
    let (began, mut child) = (Instant::now(), lab.command(&[before, &[program], args].concat()).spawn().unwrap());
    while child.try_wait().unwrap().is_none() {
        peak = peaks(|line| line.starts_with(start.as_bytes())).into_iter().fold(peak, f64::max);
        std::thread::sleep(Duration::from_millis(20));
    }
    let (took, output) = (began.elapsed().as_secs_f64(), child.wait_with_output().unwrap());
    assert!(output.status.success(), "{}", printed(&output));
    (took, peak, printed(&output))
}

fn await_backups(lab: &Lab) {
    until("no backup is under way", || {
        lab.kubectl(&["get", "etcdtasks", "-ojsonpath={.items[*].status.phase}"]).split(' ').all(|it| it == "Succeeded")
    });
}

/// Rounds with the log and without it take turns, since the machine's own speed drifts.
fn cost(lab: &Lab, place: &str, writers: usize, targets: &mut Targets) {
    let (mut rates, mut peak) = ([Vec::new(), Vec::new()], f64::NAN);
    for is_on in (0..ROUNDS).flat_map(|round| [round % 2 == 0, round % 2 == 1]) {
        lab.compact("cp1");
        lab.patch(json!({"backup": {"changeLog": {"enabled": is_on}}}));
        until("no other node writes", || peaks(|line| line == WRITER).len() == if is_on { writers } else { 0 });
        let has_stored =
            |node: &&String| fs::read_dir(lab.file(node, SENT)).is_ok_and(|mut files| files.next().is_some());
        until("the writers store", || !is_on || lab.nodes().iter().filter(has_stored).count() == writers);
        await_backups(lab);
        rates[usize::from(is_on)].push(write(lab, |_, time| time >= WARM_UP + ROUND));
        peak = peak.max(writers_peak());
    }
    let percent = |speed: fn(&(f64, f64)) -> f64| {
        let mut pairs = Vec::from_iter(
            rates[1].iter().zip(&rates[0]).map(|(with, without)| 100.0 * (1.0 - speed(with) / speed(without))),
        );
        pairs.sort_by(f64::total_cmp);
        let [lower, middle, upper] = [1, 2, 3].map(|quarter| pairs[(pairs.len() - 1) * quarter / 4]);
        (middle, format!("half of the pairs from {lower:.1} to {upper:.1}"))
    };
    let [without, with] = [0, 1].map(|index| median(rates[index].iter().map(|(rate, _)| *rate)));
    println!("writes a second: {without:.0} without the log, {with:.0} with it in {place}");
    // The client does the same for each write, so its time for one shows how fast the machine was in that round.
    let ((raw, raw_spread), (share, spread)) =
        (percent(|(rate, _)| *rate), percent(|(rate, slowness)| rate * slowness));
    println!(
        "percent lost by the clock alone: {raw:.1} ({raw_spread}); at the same speed of the machine: {share:.1} ({spread})"
    );
    targets
        .check(&format!("percent of etcd's write throughput for a log in {place}"), share, "at most 5", |it| it <= 5.0);
    targets.check("peak resident MiB of its writer", peak, "at most 32", |it| it <= 32.0);
}

/// A replay is timed as a whole command, from a bucket, with the reading of its backup.
fn replay(lab: &Lab, s3: &S3<'_>, targets: &mut Targets) {
    lab.patch(json!({"backup": {"changeLog": {"enabled": true}}}));
    until("the log is up to date", || lab.status()["backup"]["changeLog"]["writers"][0].is_string());
    await_backups(lab);
    lab.compact("cp1");
    lab.ask(&["defrag"]);
    let backup = lab.ask_json(&["backup", "save"]);
    let (environment, file) = (s3.environment(), lab::scratch("replayed.db").display().to_string());
    let before: Vec<_> = ["inside", "env"].into_iter().chain(environment.iter().map(String::as_str)).collect();
    let url = format!("s3://backups/prod/{}", backup["name"].as_str().unwrap());
    for minutes in [1, 9] {
        for _ in 0..minutes {
            write(lab, |count, _| count >= SMALL_LOG);
            lab.compact("cp1");
        }
        let (end, writer) = (lab.revision("cp1"), writers_peak());
        let command = ["backup", "get", &url, "--to", &end.to_string(), "--out", &file];
        until("the log has caught up", || lab.attempt(&[&before[..], &[WARDEN], &command].concat()).status.success());
        fs::remove_file(&file).unwrap();
        let ((took, peak, _), revisions) =
            (timed(lab, &before, WARDEN, &command), end - backup["revision"].as_i64().unwrap());
        assert!(lab.state_of(&file) == (end, lab.state_at("cp1", end)));
        fs::remove_file(&file).unwrap();
        println!(
            "{revisions} revisions: replayed in {took:.2} s and {peak:.0} MiB; the writer's peak is {writer:.0} MiB"
        );
        let speed = revisions as f64 / took / LOAD as f64;
        targets.check("replay's speed against 500 writes a second", speed, "at least 20", |it| it >= 20.0);
        targets.check("peak resident MiB of the writer", writer, "at most 32", |it| it <= 32.0);
    }
}

pub fn measure(lab: &Lab, targets: &mut Targets) {
    lab.patch(json!({"defrag": {"enabled": false}}));
    // The storage runs throughout, and on the same processors.
    let s3 = S3::start(lab);
    cost(lab, "each node's folder", lab.nodes().len(), targets);
    lab.patch(json!({"backup": {"s3": s3.spec()}}));
    cost(lab, "a bucket", 1, targets);
    replay(lab, &s3, targets);
    lab.patch(json!({"backup": null, "defrag": null}));
    lab.run(&["etcdctl", "del", "--prefix", "/bench/"]);
    println!();
}

pub fn usage(lab: &Lab, targets: &mut Targets) {
    let (took, peak, said) = timed(lab, &["on", "cp1"], ON_NODE, &["usage", "--for", "1s"]);
    println!("usage took {took:.1} s: {}", said.lines().find(|line| line.starts_with("Live data")).unwrap());
    targets.check("peak resident MiB of usage", peak, "under 64", |it| it < 64.0);
}
