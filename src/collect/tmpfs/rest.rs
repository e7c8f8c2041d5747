//! Spares a large node the measuring of mounts that nobody is filling.
//!
//! The kernel charges a tmpfs page or file to its writer. So while the workloads that have the mount show nothing new, the
//! mount can fill only by what the kernel had charged ahead, or through a writer from outside. A reading now and then
//! finds both, and a mount that is fuller than ever is then measured at every sample.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::collect::pace::{Pace, Pulse, Timer};
use crate::domain::sample::{MountIdentity, MountOrigin, MountSample};

/// A mount is at rest once it has had no new high for this many samples.
const SAMPLES_TO_REST: f64 = 30.0;

#[derive(Default)]
pub struct Rests {
    by_device: FxHashMap<u64, Last>,
}

struct Last {
    sample: MountSample,
    /// Of its bytes and of its inodes.
    highs: [u64; 2],
    rose_at: f64,
    seen_at: f64,
    timer: Timer,
}

impl Rests {
    /// The mount's last reading, if that still stands. `pulse` is the liveliest among the workloads that have it.
    pub fn recall(&mut self, mount: &Arc<MountIdentity>, pulse: Pulse, pace: &Pace) -> Option<MountSample> {
        let last = self.by_device.get_mut(&mount.device).filter(|last| last.sample.identity == *mount)?;
        // A held workload's figures are of an earlier moment, and a fresh reading would not add up with them.
        let is_due = pulse != Pulse::Held && last.timer.fire(pace, pace.detail_interval, mount.device);
        let has_known_writers = !mount.views.is_empty() && !matches!(mount.origin, MountOrigin::Host { .. });
        let stands = !is_due
            && pulse != Pulse::Moved
            && has_known_writers
            && pace.elapsed(last.rose_at, SAMPLES_TO_REST * pace.interval)
            && last.sample.usage.is_half_empty();
        stands.then(|| {
            last.seen_at = pace.now;
            last.sample.clone()
        })
    }

    pub fn note(&mut self, sample: &MountSample, now: f64) {
        let used = [sample.usage.bytes, sample.usage.inodes].map(|fill| fill.map_or(0, |fill| fill.used));
        let new = || Last { sample: sample.clone(), highs: used, rose_at: now, seen_at: now, timer: Timer::default() };
        let last = self.by_device.entry(sample.identity.device).or_insert_with(new);
        if last.sample.identity != sample.identity {
            *last = new();
        }
        let highs = [0, 1].map(|kind| last.highs[kind].max(used[kind]));
        if std::mem::replace(&mut last.highs, highs) != highs {
            last.rose_at = now;
        }
        (last.sample.usage, last.seen_at) = (sample.usage, now);
    }

    /// Forgets the mounts that had no reading in this sample, so that none comes back with an old one.
    pub fn forget_unseen(&mut self, now: f64) {
        self.by_device.retain(|_, last| last.seen_at == now);
    }
}
