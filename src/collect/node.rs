//! The node's own figures, from `meminfo`, `vmstat`, `pressure/memory` and ZFS's `arcstats`.

use std::sync::Arc;
use std::time::Instant;

use procfs::{FromRead, MemoryPressure};

use super::fault::{Faults, ReadError};
use super::files::{self, Folder, Reader};
use super::health::{Health, Outcome, Verdict};
use super::source::{Draft, Glance, Setup, Source};
use super::swing::{self, Swing};
use crate::domain::sample::{Meminfo, NodeSample, Stalls};
use crate::domain::status::{SourceInfo, SourceState, SourceStatus};

const ARC_STATS: &str = "spl/kstat/zfs/arcstats";
/// A calm node's available memory stays within one part in this many of what recent samples found.
const CALM_SHARE: u64 = 32;

struct NodeReader {
    procfs: Arc<Folder>,
    reader: Reader,
}

impl NodeReader {
    pub fn new(procfs: Arc<Folder>) -> Self {
        Self { procfs, reader: Reader::default() }
    }

    pub fn read(&mut self, outcome: &mut Outcome) -> NodeSample {
        let mut node = NodeSample::default();
        self.parse("meminfo", &mut outcome.faults, |text| parse_meminfo(text, &mut node.meminfo));
        self.parse("pressure/memory", &mut outcome.faults, |text| {
            node.stalls = Some(parse_stalls(text)?);
            Ok(())
        });
        self.read_vmstat(&mut node, &mut outcome.faults);
        // The kernel hands this file over a page at a time.
        let arc = files::open_file(&self.procfs, ARC_STATS).and_then(|file| self.reader.read_in_pieces(file));
        node.shrinkable_arc = outcome.faults.check(arc.and_then(parse_arc), || self.procfs.path.join(ARC_STATS));
        if node.meminfo.mem_total.is_none() {
            let reason = format!("no MemTotal in {}/meminfo; check --path.procfs", self.procfs.path.display());
            outcome.verdict = Some(Verdict::new(SourceState::Down, reason));
        }
        node
    }

    fn parse(&mut self, name: &str, faults: &mut Faults, parse: impl FnOnce(&[u8]) -> Result<(), ReadError>) {
        faults.check(self.reader.read_at(&self.procfs, name).and_then(parse), || self.procfs.path.join(name));
    }

    fn read_vmstat(&mut self, node: &mut NodeSample, faults: &mut Faults) {
        let (mut acquired, mut released) = (None, None);
        let slots = &mut [
            ("nr_foll_pin_acquired", &mut acquired),
            ("nr_foll_pin_released", &mut released),
            ("oom_kill", &mut node.oom_kills),
        ];
        // The kernel hands this file over a page at a time.
        let result = files::open_file(&self.procfs, "vmstat")
            .and_then(|file| self.reader.read_in_pieces(file))
            .and_then(|text| files::keyed_numbers(text, slots));
        faults.check(result, || self.procfs.path.join("vmstat"));
        let page_size = rustix::param::page_size() as u64;
        node.pinned = acquired.zip(released).map(|(got, freed)| got.saturating_sub(freed).saturating_mul(page_size));
    }
}

pub fn parse_meminfo(text: &[u8], meminfo: &mut Meminfo) -> Result<(), ReadError> {
    files::keyed_numbers(
        text,
        &mut [
            ("MemTotal:", &mut meminfo.mem_total),
            ("MemFree:", &mut meminfo.mem_free),
            ("MemAvailable:", &mut meminfo.mem_available),
            ("Buffers:", &mut meminfo.buffers),
            ("Cached:", &mut meminfo.cached),
            ("Inactive(file):", &mut meminfo.inactive_file),
            ("Unevictable:", &mut meminfo.unevictable),
            ("Mlocked:", &mut meminfo.mlocked),
            ("SwapTotal:", &mut meminfo.swap_total),
            ("SwapFree:", &mut meminfo.swap_free),
            ("AnonPages:", &mut meminfo.anon_pages),
            ("Shmem:", &mut meminfo.shmem),
            ("Slab:", &mut meminfo.slab),
            ("SReclaimable:", &mut meminfo.slab_reclaimable),
            ("KernelStack:", &mut meminfo.kernel_stack),
            ("PageTables:", &mut meminfo.page_tables),
        ],
    )
}

/// The bytes of ZFS's cache above its minimum. Each line is a name, a type and a value.
pub fn parse_arc(text: &[u8]) -> Result<u64, ReadError> {
    let value = |name: &[u8]| {
        let line = files::lines(text).find(|line| files::words(line).next() == Some(name));
        files::number(line.and_then(|line| files::words(line).nth(2)).ok_or(ReadError::Malformed)?)
    };
    Ok(value(b"size")?.saturating_sub(value(b"c_min")?))
}

/// Reads the pressure format, which the node and cgroups share.
pub fn parse_stalls(text: &[u8]) -> Result<Stalls, ReadError> {
    // The procfs crate panics on a line that ends after its first word, so such text is refused first.
    if !files::lines(text).all(|line| line.starts_with(b"some ") || line.starts_with(b"full ")) {
        return Err(ReadError::Malformed);
    }
    let pressure = MemoryPressure::from_read(text).map_err(|_| ReadError::Malformed)?;
    Ok(Stalls { some: pressure.some.total as f64 / 1e6, full: pressure.full.total as f64 / 1e6 })
}

static INFO: SourceInfo = SourceInfo {
    fix: "Set --path.procfs to a mounted procfs.",
    ..SourceInfo::new("node", "the node's memory, pins and OOM kills")
};

struct NodeSource {
    reader: NodeReader,
    health: Health,
    available: Available,
}

/// What samples have found of the node's available memory.
#[derive(Default)]
struct Available {
    last: Option<u64>,
    swing: Swing,
}

impl Available {
    fn note(&mut self, bytes: Option<u64>, now: f64) {
        self.last = bytes;
        bytes.inspect(|&bytes| self.swing.note(bytes, now, swing::LONGEST_SPAN_SECONDS));
    }

    fn is_usual(&self, bytes: u64) -> bool {
        self.last.is_some_and(|last| {
            let slack = last / CALM_SHARE;
            bytes.abs_diff(last) <= slack || self.swing.nearly_covers(bytes, slack, bytes)
        })
    }
}

pub fn source(setup: &Setup) -> Box<dyn Source> {
    Box::new(NodeSource {
        reader: NodeReader::new(setup.procfs.clone()),
        health: Health::new(&INFO, setup.fault_memory),
        available: Available::default(),
    })
}

impl Source for NodeSource {
    fn read(&mut self, draft: &mut Draft) {
        draft.sample.node = self.health.time(|outcome| self.reader.read(outcome));
        self.available.note(draft.sample.node.meminfo.mem_available, draft.pace.now);
    }

    fn glance(&mut self, _: Instant) -> Glance {
        let mut now = None;
        let parse = |text: &[u8]| files::keyed_numbers(text, &mut [("MemAvailable:", &mut now)]);
        self.reader.parse("meminfo", &mut Faults::default(), parse);
        Glance::calm_if(now.is_some_and(|bytes| self.available.is_usual(bytes)))
    }

    fn status(&mut self, now: Instant) -> SourceStatus {
        self.health.status(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn after(mebibytes: impl Fn(u64) -> u64) -> impl Fn(u64) -> bool {
        let mut available = Available::default();
        (0..=100).for_each(|second| available.note(Some(mebibytes(second) * MIB), second as f64));
        move |mebibytes| available.is_usual(mebibytes * MIB)
    }

    #[test]
    fn available_memory_is_usual_near_its_recent_range_while_that_is_narrow() {
        let steady = after(|_| 16_000);
        assert!(steady(15_600) && !steady(15_200) && !steady(16_800));
        let swinging = after(|second| 16_000 - second % 2 * 800);
        assert!(swinging(15_200) && swinging(14_900) && !swinging(14_400) && !swinging(16_800));
        assert!(!after(|second| 2_000 - second % 2 * 800)(1_200));
    }

    #[test]
    fn a_fall_earns_no_slack_for_falling_further() {
        assert!(!after(|second| 18_000 - second * 20)(15_400));
    }
}
