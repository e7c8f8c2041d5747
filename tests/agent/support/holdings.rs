//! What an agent holds between samples, to show that a fault leaks nothing.

use std::fs;
use std::time::Duration;

use super::agent::Agent;
use super::{MIB, eventually};

const STEADY_SAMPLES: usize = 40;
/// Room for the allocator to settle. A leak of over 13 KiB a sample exceeds it.
const HEAP_TOLERANCE: u64 = MIB / 2;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Holdings {
    pub threads: usize,
    pub descriptors: usize,
    inotify_watches: usize,
}

impl Holdings {
    pub fn of(agent: &Agent) -> Self {
        let details = fs::read_dir(format!("/proc/{}/fdinfo", agent.pid())).unwrap().flatten();
        let details = details.filter_map(|entry| fs::read_to_string(entry.path()).ok());
        let inotify_watches = details.map(|text| text.matches("inotify wd:").count()).sum();
        let (threads, descriptors) = least(|| (agent.count("task"), agent.count("fd")));
        Self { threads, descriptors, inotify_watches }
    }

    pub fn assert_regained_by(self, agent: &Agent) {
        eventually(&format!("{self:?} again"), || (Self::of(agent) == self).then_some(()));
        assert_steady(agent);
    }
}

/// Fails if the agent's memory, threads or descriptors go on growing.
pub fn assert_steady(agent: &Agent) {
    // The first scrapes after a change still grow the heap.
    agent.after_samples(5);
    let (before, heap_before) = (Holdings::of(agent), heap_bytes(agent));
    agent.after_samples(STEADY_SAMPLES);
    eventually(&format!("no more than {before:?} and {heap_before} bytes"), || {
        let now = Holdings::of(agent);
        let is_flat = now.threads <= before.threads && now.descriptors <= before.descriptors;
        (is_flat && heap_bytes(agent) <= heap_before + HEAP_TOLERANCE).then_some(())
    });
}

/// The part of the RSS that is not the program's own file.
fn heap_bytes(agent: &Agent) -> u64 {
    least(|| {
        let status = fs::read_to_string(format!("/proc/{}/status", agent.pid())).unwrap();
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB")).unwrap();
        kibibytes.trim().parse::<u64>().unwrap() * 1024
    })
}

/// A sample or a scrape takes more for a moment.
fn least<T: Ord>(measure: impl Fn() -> T) -> T {
    let after_a_pause = |_| {
        std::thread::sleep(Duration::from_millis(7));
        measure()
    };
    (0..20).map(after_a_pause).min().unwrap()
}
