//! A workload's cgroup, in which one run can follow another. It decides when each starts and when it has ended.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::kill_count::KillCount;
use super::pods::COINCIDENCE_SECONDS;
use super::round::Round;
use super::run::Run;
use super::testimony::{Kill, SeenExit};
use crate::domain::cgroup::{CgroupId, CgroupIdentity, Role};
use crate::domain::death::{Certainty, Evidence, LimitOwner};
use crate::domain::name::WorkloadName;
use crate::domain::news::News;
use crate::domain::sample::{CgroupSample, NameBook, Sample};
use crate::domain::sighting::{Fact, Home, OomLimit, Sighting, SlurmStep};
use crate::model::roster::{self, NAMING_GRACE_SECONDS};

/// An end is told this long after the last process has gone, because its evidence can come a sample later.
const SETTLING_SECONDS: f64 = 1.9;
/// A process leaves its cgroup's list before its memory is freed, and older kernels give its status only after that.
/// So the end waits, up to this long, while the cgroup still has this much anonymous memory.
const UNMAPPING: (f64, u64) = (30.0, 16 << 20);
/// How long an ended container of a pod is kept, for what its pod's status will say.
pub const REVISION_SECONDS: f64 = 120.0;
/// A counter that is first read this soon after its cgroup was made shows kills that are news.
const YOUNG_SECONDS: f64 = 5.0;

/// Boxed, since up to half of a table's slots are empty.
pub type Sites = FxHashMap<CgroupId, Box<Site>>;

pub struct Site {
    pub identity: Arc<CgroupIdentity>,
    pub name: Option<Arc<WorkloadName>>,
    /// The latest, which may have ended.
    pub run: Option<Run>,
    pub kills: KillCount,
    /// Set when a run that has ended has new evidence.
    pub has_late_evidence: bool,
    found_at: f64,
    /// Absent for a cgroup that is known from sightings alone.
    pub sampled_at: Option<f64>,
    is_unmapping: bool,
    /// Set while its counter may include kills of the workloads that were inside it.
    was_parent: bool,
    /// The names as of its last sample.
    pub names: Arc<NameBook>,
    /// Kills from before the agent looked; they wait for the cgroup to have a name.
    untold_old_kills: Option<u64>,
}

impl Site {
    pub fn new(identity: Arc<CgroupIdentity>, now: f64) -> Self {
        Self {
            identity,
            name: None,
            run: None,
            kills: KillCount::default(),
            has_late_evidence: false,
            found_at: now,
            sampled_at: None,
            is_unmapping: false,
            was_parent: false,
            names: Arc::default(),
            untold_old_kills: None,
        }
    }

    /// The run that something which happened at `at` belongs to. After an end, that is a run that no sample saw.
    pub fn run_at(&mut self, at: f64, round: &mut Round) -> &mut Run {
        self.run.take_if(|run| run.has_ended && run.stopped_at < Some(at));
        self.has_late_evidence |= self.run.as_ref().is_some_and(|run| run.has_ended);
        self.run.get_or_insert_with(|| {
            *round.last_run += 1;
            Run::new(*round.last_run, self.identity.role.platform())
        })
    }

    /// The run of a process that was alive at `at`. If a sample found the cgroup empty before that, it is the next run.
    fn run_alive_at(&mut self, at: f64, round: &mut Round) -> &mut Run {
        if self.sampled_at.is_some() && self.run.as_ref().and_then(|run| run.stopped_at).is_some_and(|stop| stop < at) {
            self.end(round);
        }
        self.run_at(at, round)
    }

    /// For a cgroup that has workloads inside it, and so is none itself for now. Nothing has ended.
    pub fn stand_down(&mut self, now: f64) {
        (self.run, self.sampled_at, self.was_parent) = (None, Some(now), true);
    }

    /// `id` is this site's cgroup, which the sighting's home is or lies in.
    pub fn take_sighting(&mut self, id: CgroupId, sighting: &Sighting, round: &mut Round) {
        let (at, sample) = (sighting.at, round.sample);
        match sighting.fact {
            Fact::OomKill { limit } => {
                let limit = limit.map(|limit| self.describe_limit(id, limit, &sighting.home));
                let new = self.kills.trace();
                if new > 0 {
                    self.run_alive_at(at, round);
                }
                self.add_kills(new, Kill { limit, ..counted_kill(at) }, round);
            }
            Fact::KillCount { cgroup, kills } => {
                if let new @ 1.. = self.kills.watch(cgroup, kills) {
                    self.add_kills(new, counted_kill(at), round);
                }
            }
            Fact::Refusal(refusal) => {
                let run = self.run_alive_at(at, round);
                run.testimony.add_refusal(at, refusal);
                run.untold_refusals.push(refusal);
            }
            Fact::Error(symptom) => {
                let testimony = &mut self.run_at(at, round).testimony;
                (testimony.symptom, testimony.other_error_at) =
                    (symptom.map(|symptom| (at, symptom)), symptom.is_none().then_some(at));
            }
            Fact::Exit(exit) => {
                let seen =
                    SeenExit { at, uptime: sample.uptime - (sample.at - at), exit, step: sighting.home.slurm_step };
                // By its start, since freeing a large process's memory can put its exit well after its run's end.
                let started_at = sample.at - (sample.uptime - exit.started_at);
                self.run_alive_at(started_at.min(at), round).testimony.add_exit(seen);
            }
        }
    }

    /// With no `new` kills, `kill` is a better account of one that was already counted.
    pub fn add_kills(&mut self, new: u64, kill: Kill, round: &mut Round) {
        let run = self.run_at(kill.at, round);
        run.untold_kills += new;
        // A counter that rises with a traced kill must not erase the limit that the kernel named.
        let earlier = run.testimony.kill.filter(|earlier| (kill.at - earlier.at).abs() <= COINCIDENCE_SECONDS);
        run.testimony.kill = Some(Kill { limit: kill.limit.or(earlier.and_then(|earlier| earlier.limit)), ..kill });
    }

    fn describe_limit(&self, id: CgroupId, limit: OomLimit, home: &Home) -> (Option<u64>, LimitOwner) {
        let OomLimit::Cgroup { id: holder, bytes } = limit else { return (None, LimitOwner::Other) };
        let depth = |wanted| home.lineage.iter().position(|level| *level == wanted);
        let levels_below = depth(holder).zip(depth(id)).map(|(holder, own)| holder as isize - own as isize);
        let owner = match levels_below {
            Some(1..) if matches!(home.slurm_step, Some(SlurmStep::Numbered(_))) => LimitOwner::SlurmStep,
            Some(0..) => LimitOwner::Own,
            Some(-1) if self.identity.role.pod_uid().is_some() => LimitOwner::Own,
            _ => LimitOwner::Other,
        };
        (Some(bytes), owner)
    }

    pub fn take_sample(&mut self, cgroup: &CgroupSample, name: Option<&Arc<WorkloadName>>, round: &mut Round) {
        let now = round.sample.at;
        let was_sampled = self.sampled_at.replace(now).is_some();
        if let Some(name) = name.filter(|name| self.name.as_ref() != Some(name))
            && let Some(from) = self.name.replace(name.clone())
        {
            round.news.push(News::Renamed { from, to: name.clone() });
        }
        self.identity.clone_from(&cgroup.identity);
        self.names.clone_from(&round.sample.names);
        self.is_unmapping = cgroup.memory.stat.anon >= Some(UNMAPPING.1);
        // A list that could not be read is no sign that a run which had stopped has a successor.
        let was_running = self.run.as_ref().is_none_or(Run::is_running);
        let has_processes = cgroup.members.as_ref().map_or(was_running, |members| members.count() > 0);
        if has_processes {
            match self.run.as_mut().filter(|run| !run.is_running()) {
                // A sighting can come before the first sample of its cgroup.
                Some(run) if !was_sampled && !run.has_ended => run.stopped_at = None,
                Some(_) => {
                    self.end(round);
                    self.run.take_if(|run| run.has_ended);
                }
                None => {}
            }
            self.run_at(now, round).stopped_at = None;
        }
        if let Some(reading) = cgroup.memory.oom_kills {
            self.take_counter(reading, cgroup, round);
        }
        if let Some(run) = self.run.as_mut().filter(|_| !has_processes) {
            run.stopped_at.get_or_insert(now);
        }
    }

    fn take_counter(&mut self, reading: u64, cgroup: &CgroupSample, round: &mut Round) {
        let now = round.sample.at;
        if std::mem::take(&mut self.was_parent) {
            self.kills.skip_to(reading);
            self.untold_old_kills = Some(0);
        } else if let Some(saved) =
            round.handover.kills.remove(&cgroup.id).filter(|saved| saved.path == self.identity.path)
        {
            match self.kills.resume(&saved, reading) {
                new @ 1.. if round.handover.is_recent => self.add_kills(new, counted_kill(now), round),
                old => self.untold_old_kills = Some(old),
            }
        } else if !self.kills.has_counter() {
            // A plain cgroup may have had its kills long before a limit or a GPU made it a workload.
            let is_young = cgroup.appeared_at.is_some_and(|at| now - at <= YOUNG_SECONDS);
            let is_news = is_young || (!round.is_first && matches!(cgroup.identity.role, Role::Container { .. }));
            self.untold_old_kills = Some(if is_news { 0 } else { self.kills.start_from(reading) });
        }
        if let new @ 1.. = self.kills.poll(reading) {
            self.add_kills(new, counted_kill(now), round);
        }
    }

    /// Notices if the cgroup has gone, and tells all that is known but the end.
    pub fn review(&mut self, round: &mut Round) {
        let now = round.sample.at;
        if self.sampled_at != Some(now) {
            self.take_absence(round.sample);
        }
        if let Some((name, kills)) = self.name.as_ref().and_then(|name| Some((name, self.untold_old_kills.take()?))) {
            round.news.push(News::Counted { name: name.clone(), kills });
            self.identity.role.pod_uid().inspect(|uid| round.pods.credit(uid, name, kills, true, now));
        }
        self.tell(round);
    }

    /// Tells of the run's end, once that is settled. Returns whether the site is still of use.
    pub fn conclude(&mut self, round: &mut Round) -> bool {
        let now = round.sample.at;
        let is_present = self.sampled_at == Some(now);
        self.tell(round);
        let Some(name) = &self.name else { return is_present || now - self.found_at <= REVISION_SECONDS };
        let Some(run) = &mut self.run else { return is_present };
        let Some(stopped_at) = run.stopped_at else { return is_present || now - self.found_at <= REVISION_SECONDS };
        let may_yet_exit = is_present && self.is_unmapping && round.coverage.exits;
        if std::mem::take(&mut self.has_late_evidence) && run.has_ended {
            run.revise(name, round);
        } else if now - stopped_at >= if may_yet_exit { UNMAPPING.0 } else { SETTLING_SECONDS } {
            self.end(round);
        }
        let is_awaited = self.identity.role.pod_uid().is_some() && now - stopped_at <= REVISION_SECONDS;
        is_present || is_awaited || self.run.as_ref().is_some_and(|run| !run.has_ended)
    }

    fn tell(&mut self, round: &mut Round) {
        let (Some(name), Some(run)) = (&self.name, &mut self.run) else { return };
        if let Some(uid) = self.identity.role.pod_uid().filter(|_| run.untold_kills > 0) {
            round.pods.credit(uid, name, run.untold_kills, false, round.sample.at);
        }
        // A runtime's helper that comes and goes in a cgroup that was never sampled is no run.
        if self.sampled_at.is_some() || !run.testimony.is_empty() {
            run.tell(name, round);
        }
    }

    fn end(&mut self, round: &mut Round) {
        self.tell(round);
        if let (Some(name), Some(run)) = (&self.name, self.run.as_mut().filter(|run| !run.has_ended)) {
            run.end(name, round);
        }
    }

    /// For a cgroup that is not in the sample: it is gone, or has not been found yet.
    fn take_absence(&mut self, sample: &Sample) {
        let Some(run) = &mut self.run else { return };
        // A cgroup that is still there has been sampled by then, so its exit was lost.
        let is_given_up = sample.at - self.found_at >= REVISION_SECONDS / 2.0 && !run.testimony.is_empty();
        if self.sampled_at.is_some() || run.testimony.status().is_some() || is_given_up {
            run.stopped_at.get_or_insert(sample.at);
        }
        if self.name.is_none() {
            let role = &self.identity.role;
            // A pod's container that no log link names is its sandbox, unless it got into trouble.
            let is_of_interest = role.pod_uid().is_none() || run.untold_kills > 0 || !run.untold_refusals.is_empty();
            let is_overdue = is_of_interest && sample.at - self.found_at >= NAMING_GRACE_SECONDS;
            let by_id = || is_overdue.then(|| roster::name_by_id(role, &sample.names, None));
            self.name = roster::name_in_book(role, &sample.names).or_else(by_id).map(Arc::new);
        }
    }
}

fn counted_kill(at: f64) -> Kill {
    Kill { at, evidence: Evidence::Kernel, certainty: Certainty::Certain, limit: None }
}
