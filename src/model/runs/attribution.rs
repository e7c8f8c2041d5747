//! Finds the workload that each sighting belongs to.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::round::Round;
use super::site::{Site, Sites};
use crate::domain::cgroup::{CgroupId, CgroupIdentity, Role};
use crate::domain::name::Platform;
use crate::domain::sample::{CgroupSample, Sample};
use crate::domain::sighting::Fact;
use crate::model::roster::Seat;

/// Workloads that are known from sightings alone. Past this, a further one is not followed.
const MAX_UNSAMPLED: usize = 10_000;

pub fn hosts_runs(cgroup: &CgroupSample, seat: &Seat) -> bool {
    cgroup.identity.role.is_workload() && *seat != Seat::Sandbox
}

pub fn take_sightings(sites: &mut Sites, seats: &[Seat], round: &mut Round) {
    let sample = round.sample;
    if sample.sightings.is_empty() {
        return;
    }
    let sampled: FxHashMap<_, _> =
        sample.cgroups.iter().zip(seats).map(|(cgroup, seat)| (cgroup.id, (cgroup, seat))).collect();
    for sighting in &sample.sightings {
        let home = &sighting.home;
        let known = home.lineage.iter().rev().find_map(|id| match sampled.get(id) {
            Some((cgroup, seat)) => hosts_runs(cgroup, seat).then_some((*id, cgroup.identity.clone())),
            None => {
                sites.get(id).filter(|site| site.identity.role.is_workload()).map(|site| (*id, site.identity.clone()))
            }
        });
        let depth = |id: &CgroupId| home.lineage.iter().position(|level| level == id);
        // Inside a known workload there can be a new one: a slice with a limit counts as a workload while it is empty.
        let is_new =
            |id: &CgroupId| !sampled.contains_key(id) && depth(id) > known.as_ref().and_then(|(id, _)| depth(id));
        let unsampled =
            home.workload.as_ref().filter(|(id, _)| is_new(id) && sites.len() < sampled.len() + MAX_UNSAMPLED);
        let unsampled = unsampled.and_then(|(id, identity)| Some((*id, vetted(identity, sample)?)));
        let Some((id, identity)) = unsampled.or(known) else { continue };
        sites.entry(id).or_insert_with(|| Site::new(identity, sample.at).into()).take_sighting(id, sighting, round);
        if matches!(sighting.fact, Fact::OomKill { .. }) {
            for ancestor in home.lineage.iter().take_while(|level| **level != id) {
                sites.get_mut(ancestor).into_iter().for_each(|site| site.kills.discount());
            }
        }
    }
}

/// Checks what a path alone has made of a cgroup against the cgroups that are there.
fn vetted(identity: &Arc<CgroupIdentity>, sample: &Sample) -> Option<Arc<CgroupIdentity>> {
    let others = || sample.cgroups.iter().map(|cgroup| &cgroup.identity).filter(|other| other.path != identity.path);
    // A node of kind looks like a container, but the workloads are the pods inside it.
    if others().any(|other| other.path.strip_prefix(&identity.path).is_some_and(|below| below.starts_with('/'))) {
        return None;
    }
    // As with sampled cgroups, the later of two with one name goes by its path.
    let has_namesake = identity.role.platform() == Platform::Other && others().any(|other| other.role == identity.role);
    let by_path = || CgroupIdentity { path: identity.path.clone(), role: Role::Named { name: identity.path.clone() } };
    Some(if has_namesake { Arc::new(by_path()) } else { identity.clone() })
}
