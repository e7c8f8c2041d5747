//! What a pod's counter and its status add to the runs of its containers.

use std::sync::Arc;

use super::glimpses::TRAIL_SECONDS;
use super::pods::COINCIDENCE_SECONDS;
use super::round::Round;
use super::site::{REVISION_SECONDS, Site, Sites};
use super::testimony::Kill;
use crate::domain::cgroup::{CgroupIdentity, Role};
use crate::domain::death::{Certainty, Evidence};
use crate::domain::name::WorkloadName;
use crate::domain::sample::{NameBook, PodMetadata, Termination};
use crate::domain::sighting::ExitStatus;

/// A kill that only the pod's counter shows is probably that of the container that vanished with it. If several did,
/// or none, it stays the pod's alone.
pub fn explain_pod_kills(sites: &mut Sites, round: &mut Round) {
    let sample = round.sample;
    if round.coverage.kills {
        return;
    }
    for (uid, kills, rose_at) in round.pods.unexplained() {
        let has_just_vanished = |site: &Site| {
            site.identity.role.pod_uid() == Some(&uid)
                && site.sampled_at.is_some_and(|at| at < rose_at)
                && site.run.as_ref().is_some_and(|run| {
                    !run.has_ended && run.testimony.status().is_none_or(|(status, _)| !status.is_success())
                })
        };
        let mut suspects = sites.iter().filter(|(_, site)| has_just_vanished(site));
        let (Some((&id, suspect)), None) = (suspects.next(), suspects.next()) else { continue };
        // A container that came and went between two samples has left its log link, and may as well be the one.
        let is_new = |link: &&(String, _)| !links(&suspect.names, &uid).contains(link);
        if links(&sample.names, &uid).iter().filter(is_new).any(|(id, _)| !has_container(sites, id)) {
            continue;
        }
        let Some(site) = sites.get_mut(&id) else { continue };
        let Some(run) = &site.run else { continue };
        // Under `memory.oom.group` a counter also counts more kills than there were processes.
        if run.testimony.kill.is_some_and(|kill| sample.at - kill.at <= COINCIDENCE_SECONDS) {
            continue;
        }
        let at = run.stopped_at.unwrap_or(sample.at);
        let new = site.kills.raise_to(site.kills.total().saturating_add(kills));
        site.add_kills(
            new,
            Kill { at, evidence: Evidence::Kernel, certainty: Certainty::Probable, limit: None },
            round,
        );
    }
}

/// Gives each run that has stopped what its pod's status says of it.
pub fn take_statuses(sites: &mut Sites, round: &mut Round) {
    let sample = round.sample;
    for site in sites.values_mut() {
        let Some((run, stopped_at)) = site.run.as_mut().and_then(|run| run.stopped_at.map(|at| (run, at))) else {
            continue;
        };
        let key = site.name.as_ref().and_then(|name| name.namespace.clone().zip(name.pod.clone()));
        let (Some(pod), Role::Container { id, .. }) =
            (key.and_then(|key| sample.pod_metadata.get(&key)), &site.identity.role)
        else {
            continue;
        };
        let stopped_unix_time = sample.unix_time - (sample.at - stopped_at);
        let is_evicted = pod.evicted_at.is_some_and(|at| (at as f64 - stopped_unix_time).abs() <= TRAIL_SECONDS);
        if is_evicted && !std::mem::replace(&mut run.testimony.is_evicted, true) {
            site.has_late_evidence = true;
        }
        let termination = terminations(pod).map(|(_, ended)| ended).find(|ended| ended.container_id == *id);
        let Some(termination) = termination.filter(|_| run.testimony.reported_status.is_none()) else { continue };
        run.testimony.reported_status = Some(ExitStatus::Code(termination.exit_code));
        site.has_late_evidence = true;
        // The runtime also says OOMKilled of a container that outlived a kill, which is then counted already.
        let is_guess = run.testimony.kill.is_some_and(|kill| kill.certainty == Certainty::Probable);
        let is_ruled_out = round.coverage.kills && site.sampled_at.is_some();
        if is_guess && !termination.oom_killed {
            run.testimony.kill = None;
            round.pods.take_back(&pod.uid, site.kills.total());
        } else if is_guess || (is_oom_kill(termination) && site.kills.total() == 0 && !is_ruled_out) {
            let kill = Kill { at: stopped_at, evidence: Evidence::Runtime, certainty: Certainty::Certain, limit: None };
            let new = site.kills.raise_to(1);
            site.add_kills(new, kill, round);
        }
    }
}

/// Containers that a pod's status says were OOM-killed after `since` (Unix time), and that nothing else has seen.
pub fn unseen_kills(sites: &Sites, since: f64, round: &mut Round) -> Vec<Site> {
    let sample = round.sample;
    // An older one may have had a site that is forgotten by now.
    let since = since.max(sample.unix_time - REVISION_SECONDS / 2.0);
    let of_agent_before = round.handover.kills.values().filter(|kills| kills.total > 0);
    let counted: Vec<String> = of_agent_before.map(|kills| kills.path.clone()).collect();
    let mut unseen = Vec::new();
    for ((namespace, name), pod) in sample.pod_metadata.iter() {
        let fresh = terminations(pod).filter(|(_, ended)| is_oom_kill(ended) && ended.finished_at as f64 >= since);
        let fresh = fresh.filter(|(_, ended)| !counted.iter().any(|path| path.contains(&ended.container_id)));
        for (container, ended) in fresh.filter(|(_, ended)| !has_container(sites, &ended.container_id)) {
            let role = Role::Container { id: ended.container_id.clone(), pod_uid: Some(pod.uid.clone()) };
            let mut site = Site::new(Arc::new(CgroupIdentity { path: String::new(), role }), sample.at);
            let (namespace, pod, container) = (Some(namespace.clone()), Some(name.clone()), Some(container.into()));
            site.name = Some(Arc::new(WorkloadName { namespace, pod, container }));
            let at = sample.at - (sample.unix_time - ended.finished_at as f64).max(0.0);
            site.run_at(at, round).stopped_at = Some(at);
            unseen.push(site);
        }
    }
    unseen
}

/// Under cgroup v1 a kill at a pod's limit marks all of its containers as OOMKilled, so the code must agree.
fn is_oom_kill(termination: &Termination) -> bool {
    termination.oom_killed && ExitStatus::Code(termination.exit_code).is_by(libc::SIGKILL)
}

/// The start of the id, and the name, of each of a pod's containers that has a log.
fn links<'a>(names: &'a NameBook, pod_uid: &str) -> &'a [(String, Arc<str>)] {
    names.pods.get(pod_uid).map_or(&[], |pod| &pod.containers)
}

fn has_container(sites: &Sites, id_prefix: &str) -> bool {
    sites.values().any(|site| matches!(&site.identity.role, Role::Container { id, .. } if id.starts_with(id_prefix)))
}

/// Each with its container's name.
fn terminations(pod: &PodMetadata) -> impl Iterator<Item = (&str, &Termination)> {
    pod.containers
        .iter()
        .flat_map(|container| container.terminations.iter().map(|ended| (container.name.as_str(), ended)))
}
