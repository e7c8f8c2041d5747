//! One sample's reads of all the cgroups, in an order that lets a pod answer for its containers.
//!
//! A pod is read together with those of its containers that have changed, so that their figures can be subtracted.
//!
//! On a large node, a container whose usage stood still is not read while the others' changes add up to the pod's. And
//! a pod whose cgroups all stay within their usual swing keeps its last figures, all of one moment, until its turn.

use super::sampled::{Conditions, Sampled, Tiers};
use crate::collect::fault::Faults;
use crate::collect::files::Reader;
use crate::collect::pace::Pace;

const DETAILS_PER_SECOND: f64 = 8.0;

/// A cgroup's place among the others, and what is found out about it from them.
#[derive(Clone, Copy)]
struct Tally {
    /// Its parent, if that is a pod.
    pod: Option<usize>,
    /// The cgroup with which it is held or read: the pod that it lies in at any depth, or else itself.
    unit: usize,
    /// The part of its change in usage that none of its containers is yet known to have made.
    unexplained: i64,
    is_read: bool,
    is_familiar: bool,
}

pub fn tiers<'a>(all: &[Sampled], conditions: Conditions<'a>, pace: &'a Pace) -> Tiers<'a> {
    let period = pace.period(all.len(), DETAILS_PER_SECOND);
    // Reads are skipped only on a real cgroupfs. In a plain folder, other files can change while usage does not.
    let is_live = all.first().is_some_and(|cgroup| cgroup.subtree.0[0].hierarchy.root.live);
    Tiers { pace, period, rests: is_live && period >= pace.detail_interval, conditions }
}

/// Reads the usages, and says whether they can all wait for the next sample.
pub fn is_calm(all: &mut [Sampled], node_room: u64, reader: &mut Reader) -> bool {
    // A read that fails changes the usage, so the sample that follows reports the fault.
    let faults = &mut Faults::default();
    read_usages(all, None, reader, faults);
    all.iter_mut().all(|cgroup| cgroup.is_calm(node_room, reader, faults))
}

pub fn read_all(all: &mut [Sampled], tiers: &Tiers, reader: &mut Reader, faults: &mut Faults) {
    let mut tallies = read_usages(all, Some(tiers), reader, faults);
    // In reverse, so that each cgroup has heard from those below it.
    for (index, cgroup) in all.iter().enumerate().rev() {
        tallies[index].is_familiar &= cgroup.is_familiar(tiers);
        if let Some(parent) = cgroup.parent {
            tallies[parent].is_familiar &= tallies[index].is_familiar;
        }
    }
    for (index, Tally { pod, unit, .. }) in tallies.iter().copied().enumerate() {
        let pod_due = pod.map(|pod| all[pod].due);
        let is_parent_resized = all[index].parent.is_some_and(|parent| all[parent].due.resized);
        all[index].plan(pod_due, tallies[unit].is_familiar, tiers, reader, faults);
        all[index].due.resized |= is_parent_resized;
        all[index].due.stat |= all[index].due.resized;
        if let Some(pod) = pod {
            all[pod].due.stat |= all[index].due.stat;
        }
    }
    for (index, tally) in tallies.iter().enumerate() {
        let with_pod = tally.pod.is_some_and(|pod| all[pod].due.stat);
        all[index].read_due(with_pod, tiers, reader, faults);
    }
}

/// `tiers` is absent between samples, when no cgroup has its turn.
fn read_usages(all: &mut [Sampled], tiers: Option<&Tiers>, reader: &mut Reader, faults: &mut Faults) -> Vec<Tally> {
    let mut tallies: Vec<Tally> = Vec::with_capacity(all.len());
    for index in 0..all.len() {
        let unit = all[index].parent.map(|parent| tallies[parent].unit).filter(|&unit| all[unit].is_pod);
        let pod = all[index].parent.filter(|&parent| all[parent].is_pod);
        let pods_turn = pod.map(|pod| all[pod].due.turn);
        let pod_answers = tiers.is_none_or(|tiers| tiers.rests) && pod.is_some_and(|pod| all[pod].can_answer());
        let cgroup = &mut all[index];
        let is_turn = tiers.is_some_and(|tiers| cgroup.take_turn(pods_turn, tiers));
        // One that moved last time is read anyway, since that read may have caught a spike that the pod's read missed.
        let is_read = is_turn || !(cgroup.dormant || (pod_answers && cgroup.stood_still));
        let change = if is_read { cgroup.read_usage(reader, faults) } else { 0 };
        pod.inspect(|&pod| tallies[pod].unexplained = tallies[pod].unexplained.wrapping_sub(change));
        tallies.push(Tally { pod, unit: unit.unwrap_or(index), unexplained: change, is_read, is_familiar: true });
    }
    for (index, tally) in tallies.iter().enumerate() {
        if !tally.is_read && tally.pod.is_some_and(|pod| tallies[pod].unexplained != 0) && !all[index].dormant {
            all[index].read_usage(reader, faults);
        }
    }
    tallies
}
