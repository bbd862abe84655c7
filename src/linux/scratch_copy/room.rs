//! Whether the node can spare the disk and the memory for a copy.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::Recipe;
use super::folders::DATA_ROOT;
use crate::backup;
use crate::linux::kubelet_config::KubeletConfig;
use crate::node::data::{Data, ROOM_TO_START};
use crate::node::disk;

/// Well above the 100 MiB at which the kubelet evicts pods by default.
const MEMORY_KEPT: u64 = 256 << 20;
const MEMORY_OF_ETCD: u64 = 128 << 20;
const MEMORY_OF_API_SERVER: u64 = 512 << 20;

/// Returns the bytes that must stay free on the disk.
pub fn check(recipe: &Recipe<'_>, kubelet: &KubeletConfig) -> Result<u64> {
    let root = Path::new(DATA_ROOT);
    disk::make_private_dir(root)?;
    let reserve =
        backup::reserve(recipe.member, root, Data::of(recipe.member).db_size(), kubelet.eviction_threshold(root));
    // The tools make a second copy, and etcd its log.
    backup::check_room(root, recipe.size.saturating_mul(2).saturating_add(ROOM_TO_START + reserve))?;
    // etcd keeps an index of its keys.
    let of_api_server = recipe.api_server.as_ref().map_or(0, |_| MEMORY_OF_API_SERVER);
    check_memory(recipe.size / 4 + MEMORY_OF_ETCD + of_api_server).map(|()| reserve)
}

pub fn check_memory(more: u64) -> Result<()> {
    judge_memory(&fs::read_to_string("/proc/meminfo")?, more)
}

fn judge_memory(meminfo: &str, more: u64) -> Result<()> {
    let line = meminfo.lines().find_map(|line| line.strip_prefix("MemAvailable:"));
    let free = line.and_then(|line| line.split_whitespace().next()?.parse::<u64>().ok());
    let (free, needed) =
        (free.context("the kernel does not say how much memory is free")? >> 10, (more + MEMORY_KEPT) >> 20);
    ensure!(free >= needed, "the node has {free} MiB of memory free, and a scratch copy needs {needed}; free some");
    Ok(())
}

#[test]
fn a_copy_leaves_memory_over() {
    let meminfo = "MemFree: 1 kB\nMemAvailable:    1048576 kB\n";
    assert!(judge_memory(meminfo, 768 << 20).is_ok());
    assert!(judge_memory(meminfo, 769 << 20).unwrap_err().to_string().contains("1024 MiB of memory free"));
}
