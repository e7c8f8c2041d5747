//! The runs on the node. Only this module decides when one starts and ends, and why; the rest hear it as `News`.

mod attribution;
mod glimpses;
mod kill_count;
mod pod_status;
mod pods;
mod round;
mod run;
mod site;
mod testimony;
mod verdict;

use std::sync::Arc;

use self::glimpses::TRAIL_SECONDS;
use self::pods::{COINCIDENCE_SECONDS, Pods};
use self::round::{Handover, Round};
use self::site::{Site, Sites};
use super::roster::Seat;
use crate::domain::cgroup::{CgroupId, Role};
use crate::domain::death::RunId;
use crate::domain::news::News;
use crate::domain::resource::CLOSE;
use crate::domain::sample::{PodMetadataBook, Sample};
use crate::domain::saved::{CgroupKills, PodKills};
use crate::domain::sighting::Coverage;
use crate::domain::snapshot::Snapshot;

/// A kill while no agent looked is told as news if the gap was no longer than this, since its time is then about right.
const RECENT_SECONDS: f64 = 180.0;

#[derive(Default)]
pub struct Runs {
    sites: Sites,
    pods: Pods,
    last_run: RunId,
    has_sampled: bool,
    /// The Unix time of the first sample, or of the last that the agent before saved.
    watching_since: Option<f64>,
    pod_metadata: Arc<PodMetadataBook>,
    coverage: Coverage,
    /// Until when the coverage is empty, because events were lost.
    gap_until: f64,
    news: Vec<News>,
    handover: Handover,
}

impl Runs {
    /// Takes in which cgroups have processes, and what was seen to happen in them.
    pub fn follow(&mut self, sample: &Sample, seats: &[Seat]) {
        let is_first = !std::mem::replace(&mut self.has_sampled, true);
        self.watching_since.get_or_insert(sample.unix_time);
        if sample.coverage.has_gap {
            self.gap_until = sample.at + TRAIL_SECONDS;
        }
        if sample.at > self.handover.expires_at {
            self.handover = Handover::default();
        }
        self.coverage = if sample.at < self.gap_until { Coverage::default() } else { sample.coverage.clone() };
        let Self { sites, coverage, news, pods, last_run, handover, .. } = self;
        let mut round = Round { sample, is_first, coverage, news, pods, last_run, handover };
        attribution::take_sightings(sites, seats, &mut round);
        for (cgroup, seat) in sample.cgroups.iter().zip(seats) {
            let new_site = || Site::new(cgroup.identity.clone(), sample.at).into();
            match &cgroup.identity.role {
                Role::Pod { uid } => {
                    round.pods.observe(uid, seat.name(), cgroup.memory.oom_kills, (sample.at, is_first), round.news);
                }
                Role::Group => sites.entry(cgroup.id).or_insert_with(new_site).stand_down(sample.at),
                _ if attribution::hosts_runs(cgroup, seat) => {
                    sites.entry(cgroup.id).or_insert_with(new_site).take_sample(cgroup, seat.name(), &mut round);
                }
                // A container that has turned out to be a sandbox has not ended.
                _ => drop(sites.remove(&cgroup.id)),
            }
        }
    }

    pub fn save_kills(&self) -> (Vec<CgroupKills>, Vec<PodKills>) {
        let read = self.sites.iter().filter_map(|(id, site)| site.kills.save(*id, &site.identity.path));
        (read.chain(self.handover.kills.values().cloned()).collect(), self.pods.save())
    }

    /// Takes the counts that the agent before saved `age` seconds ago, so that no kill is counted twice.
    pub fn restore_kills(&mut self, cgroups: Vec<CgroupKills>, pods: Vec<PodKills>, age: f64, first: &Sample) {
        let now = first.at;
        // A pod's status then also tells of kills in the gap. It stamps an end a little after the kernel does.
        self.watching_since = Some(first.unix_time - age + COINCIDENCE_SECONDS);
        let kills = cgroups.into_iter().map(|kills| (kills.id, kills)).collect();
        self.handover = Handover { kills, is_recent: age <= RECENT_SECONDS, expires_at: now + site::REVISION_SECONDS };
        self.pods.restore(pods, now);
    }

    pub fn running_in(&self, cgroup: CgroupId) -> Option<RunId> {
        self.sites.get(&cgroup)?.run.as_ref().filter(|run| run.is_running()).map(|run| run.id)
    }

    /// Adds the snapshot's figures to each run's last minute, and gives all that has happened since the last call.
    pub fn conclude(&mut self, snapshot: &Snapshot, sample: &Sample) -> Vec<News> {
        for (container, fills) in snapshot.containers.iter().zip(glimpses::fills_by_container(snapshot)) {
            let run = self.sites.get_mut(&container.cgroup).and_then(|site| site.run.as_mut());
            if let Some(run) = run.filter(|run| run.stopped_at.is_none_or(|at| at == sample.at)) {
                run.glimpses.observe(container, fills, snapshot);
            }
        }
        let Self { coverage, news, pods, last_run, handover, .. } = self;
        let mut round = Round { sample, is_first: false, coverage, news, pods, last_run, handover };
        if !Arc::ptr_eq(&std::mem::replace(&mut self.pod_metadata, sample.pod_metadata.clone()), &sample.pod_metadata) {
            for site in pod_status::unseen_kills(&self.sites, self.watching_since.unwrap_or_default(), &mut round) {
                // No cgroup has such an id.
                self.sites.insert(CgroupId::MAX - site.run.as_ref().map_or(0, |run| run.id), site.into());
            }
        }
        self.sites.values_mut().for_each(|site| site.review(&mut round));
        pod_status::take_statuses(&mut self.sites, &mut round);
        pod_status::explain_pod_kills(&mut self.sites, &mut round);
        self.sites.retain(|_, site| site.conclude(&mut round));
        self.pods.tell(sample.at, &mut self.news);
        std::mem::take(&mut self.news)
    }

    /// Notes which runs have a budget that is nearly full or growing, should they end before the next sample.
    pub fn note_trouble(&mut self, snapshot: &Snapshot) {
        for budget in snapshot.budgets.iter().filter(|budget| budget.fill() >= CLOSE || budget.forecast.is_ok()) {
            for container in budget.users.iter().map(|&user| &snapshot.containers[user]) {
                let run = self.sites.get_mut(&container.cgroup).and_then(|site| site.run.as_mut());
                if let Some(run) = run.filter(|run| !run.has_ended) {
                    run.glimpses.observe_trouble(budget, container, snapshot);
                }
            }
        }
    }
}
