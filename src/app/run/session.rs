//! One job under watch: it samples, warns, signals, keeps the files up to date, and reports the end.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::Result;

use super::checkpoint;
use super::options::Args;
use super::scribe::{Account, Scribe, say};
use crate::app::footprint;
use crate::app::pipeline::Pipeline;
use crate::collect::standpoint::Standpoint;
use crate::config::Config;
use crate::domain::budget::{Budget, Subject};
use crate::domain::record::{RanOut, Record, RunOutcome, RunRecord};
use crate::domain::resource::{FULL, Resource};
use crate::domain::sample::Sample;
use crate::domain::sighting::{Exit, ExitStatus, Fact, Rank};
use crate::domain::snapshot::Snapshot;
use crate::domain::workload::Workload;
use crate::output::report::page::Page;
use crate::output::report::run::chronicle::Chronicle;
use crate::output::report::run::notices::Notices;
use crate::output::report::run::text;
use crate::output::report::runs::RunReport;
use crate::store::journal::{Entry, HEARTBEAT};

/// How long the first look waits for the record, without and with `--require-fit`.
const RECALL_WAITS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(25));
/// The files are written again when a peak has risen by one part in this many, but no sooner than after this long.
const NEWS: (u64, f64) = (50, 2.0);
/// Memory is about to run out if it is paged for and this full, or will be full after this many more samples.
const DOOMED: (f64, f64) = (0.9, 2.0);
/// By then the model has told of a run's end.
const AFTERMATH_SECONDS: [f64; 2] = [0.001, 3.0];

pub struct Session<'a> {
    args: &'a Args,
    standpoint: Arc<Standpoint>,
    workload: Workload,
    procfs: PathBuf,
    pub pipeline: Pipeline,
    scribe: Scribe,
    stream: Option<File>,
    /// How full its memory was at the last two samples.
    fills: [f64; 2],
    is_doomed: bool,
    chronicle: Chronicle,
    notices: Notices,
    /// Until it has been sent.
    signal: Option<(&'static str, i32)>,
    /// When the files were last written, and the peaks and the number of pages that they have.
    written: Option<(f64, Vec<u64>, usize)>,
}

impl<'a> Session<'a> {
    pub fn open(standpoint: Standpoint, stream: Option<File>, args: &'a Args, mut config: Config) -> Result<Self> {
        footprint::tune_allocator();
        // Any folder without cgroups will do in place of one that is missing.
        if !config.paths.cgroupfs.exists() {
            config.paths.cgroupfs.clone_from(&config.paths.procfs);
        }
        let (workload, standpoint) = (Workload::of_command(&standpoint.name), Arc::new(standpoint));
        Ok(Self {
            pipeline: Pipeline::at(standpoint.clone(), &config)?,
            scribe: Scribe::start(workload.clone(), args, &config)?,
            args,
            standpoint,
            workload,
            procfs: config.paths.procfs,
            chronicle: Chronicle::default(),
            notices: Notices::default(),
            signal: args.signal,
            written: None,
            stream,
            fills: [1.0; 2],
            is_doomed: false,
        })
    }

    /// Takes the first sample, says what it shows, and returns whether the job may fit.
    pub fn begin(&mut self) -> bool {
        let patience = if self.args.require_fit { RECALL_WAITS.1 } else { RECALL_WAITS.0 };
        self.scribe.recalled.recv_timeout(patience).into_iter().for_each(|book| self.pipeline.model.take_in(book));
        let (_, snapshot) = self.pipeline.step();
        self.chronicle.observe(&snapshot, &self.procfs);
        let outset = self.notices.at_outset(&snapshot);
        outset.warnings.iter().chain(outset.reassurance.iter().filter(|_| !self.args.quiet)).for_each(|line| say(line));
        footprint::release_idle_code();
        outset.may_fit
    }

    pub fn hear(&self, fact: Fact) {
        self.standpoint.facts.lock().push(fact);
    }

    pub fn hear_of_size(&self, largest_rss: u64) {
        self.standpoint.largest_rss.store(largest_rss, Relaxed);
    }

    pub fn step(&mut self) {
        self.scribe.recalled.try_iter().for_each(|book| self.pipeline.model.take_in(book));
        let (_, snapshot) = self.pipeline.step();
        self.chronicle.observe(&snapshot, &self.procfs);
        // The signal goes first, since standard error can block.
        let signal = self.signal.take_if(|_| !self.chronicle.pages.is_empty());
        let sent = signal.zip(snapshot.containers.first()).map(|(signal, job)| checkpoint::ask_for(signal, job));
        self.keep_files_current(&snapshot);
        self.notices.in_passing(&snapshot).iter().chain(&sent).for_each(|line| say(line));
    }

    fn keep_files_current(&mut self, snapshot: &Snapshot) {
        let Some(run) = snapshot.dossiers.first().and_then(|dossier| dossier.running.as_deref()) else { return };
        let (peaks, pages): (Vec<u64>, _) =
            (run.demands.iter().map(|demand| demand.peak).collect(), self.chronicle.pages.len());
        let of_memory = || {
            snapshot
                .budgets
                .iter()
                .filter(|budget| budget.resource == Resource::Memory && budget.subject != Subject::Node)
        };
        let fill = of_memory().map(Budget::fill).fold(0.0, f64::max);
        let [first, second] = self.fills;
        self.fills = [second, fill];
        // One jump is no pace.
        let next = fill + DOOMED.1 * (fill - second).min(second - first).max(0.0);
        let is_doomed = next >= FULL || (fill >= DOOMED.0 && of_memory().any(Budget::is_urgent));
        let has_turned = std::mem::replace(&mut self.is_doomed, is_doomed) != is_doomed;
        let is_due = has_turned
            || self.written.as_ref().is_none_or(|(at, earlier, earlier_pages)| {
                let has_risen = peaks.len() != earlier.len()
                    || peaks.iter().zip(earlier).any(|(now, then)| *now > then + then / NEWS.0);
                let wait = if has_risen || pages > 0 { NEWS.1 } else { HEARTBEAT.as_secs_f64() };
                pages != *earlier_pages || snapshot.at - at >= wait
            });
        if is_due {
            self.written = Some((snapshot.at, peaks, pages));
            let (account, _) = self.account(run, snapshot);
            self.scribe.write(account);
        }
    }

    fn account(&self, run: &RunRecord, snapshot: &Snapshot) -> (Account, RunReport) {
        let run =
            RunRecord { notes: serde_json::to_value(self.chronicle.notes(snapshot)).ok().map(Arc::new), ..run.clone() };
        let none = || Record { workload: self.workload.clone(), runs: Vec::new() };
        let mut record =
            self.pipeline.model.book().get(&self.workload).map_or_else(none, |record| Record::clone(record));
        record.runs.iter_mut().filter(|known| known.is_same_run(&run)).for_each(|known| known.clone_from(&run));
        let report = RunReport::of(&run, &record);
        let is_running = report.outcome == Some(RunOutcome::Running);
        let account = Account {
            entry: Entry::new(self.workload.clone(), run, self.is_doomed),
            report: serde_json::to_string_pretty(&report).unwrap_or_default() + "\n",
            verdict: (!is_running || !report.findings.is_empty()).then(|| text::verdict(&report)),
        };
        (account, report)
    }

    /// Returns the outcome, if that is known.
    pub fn end(mut self, pid: u32, status: Option<ExitStatus>) -> Option<RunOutcome> {
        status
            .into_iter()
            .for_each(|status| self.hear(Fact::Exit(Exit { pid, status, started_at: 0.0, rank: Rank::Top })));
        // What the job has left in its mounts is still there.
        self.pipeline.hurry();
        let (last, mut snapshot) = self.pipeline.step();
        self.chronicle.observe(&snapshot, &self.procfs);
        let tag = snapshot.dossiers.first().and_then(|dossier| dossier.running.as_ref()).map(|run| run.tag);
        for seconds in AFTERMATH_SECONDS {
            let Sample { own_platform, watched, node, .. } = last;
            let (at, unix_time, uptime) = (last.at + seconds, last.unix_time + seconds, last.uptime + seconds);
            let coverage = last.coverage.clone();
            snapshot = self.pipeline.model.observe(&Sample {
                at,
                unix_time,
                uptime,
                own_platform,
                watched,
                node,
                coverage,
                ..Sample::default()
            });
        }
        let runs = self.pipeline.model.book().get(&self.workload).into_iter().flat_map(|record| &record.runs);
        let Some(run) = runs.into_iter().rfind(|run| Some(run.tag) == tag) else {
            self.abandon();
            return None;
        };
        let mut run = run.clone();
        // A job that stops when it is asked to has not shown that its limit is enough.
        let is_signalled = self.args.signal.is_some() && self.signal.is_none();
        for demand in run.demands.iter_mut().filter(|_| is_signalled) {
            if self.chronicle.pages.iter().any(|page| page.resource == Some(demand.gauge.resource)) {
                demand.ran_out.get_or_insert(RanOut { lived_on: true, is_doubtful: true, ..RanOut::default() });
            }
        }
        let (account, report) = self.account(&run, &snapshot);
        let json = account.report.clone();
        self.scribe.write(account);
        if !self.args.quiet
            || !report.findings.is_empty()
            || !(report.stopped || matches!(report.outcome, None | Some(RunOutcome::Completed)))
        {
            let mut page = Page::for_terminal(std::io::stderr().is_terminal());
            text::write(&report, &self.chronicle, last.own_platform.unwrap_or_default(), &mut page);
            let _ = std::io::stderr().write_all(page.into_text().as_bytes());
        }
        let _ = self.stream.map(|mut stream| stream.write_all(json.as_bytes()));
        self.scribe.finish();
        report.outcome
    }

    /// For a job that has not started, or is no longer followed.
    pub fn abandon(self) {
        self.scribe.abandon();
    }
}
