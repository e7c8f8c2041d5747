//! The job's parent. It starts the job as it was itself started, passes signals on, and exits as the job did.

use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};

use super::link::{Link, Message};
use super::options::Args;
use super::process::{fork, largest_rss_of_children, let_go_of, own_group, passed_on};
use super::signals::{self, Inherited, Received, Set};
use super::tap::{self, Channel, Log};
use super::{relay, watcher};
use crate::app::footprint;
use crate::config::Config;
use crate::domain::sighting::ExitStatus;
use crate::domain::text::printable;

/// `EX_TEMPFAIL`: it may fit elsewhere.
const WILL_NOT_FIT: u8 = 75;
/// How long the start waits for the watcher's first look, without and with `--require-fit`.
const START_WAITS: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(30));
/// How long the exit waits for the last of the job's output, and then for the report.
const OUTPUT_WAIT: Duration = Duration::from_secs(5);
const REPORT_WAIT: Duration = Duration::from_secs(10);
/// How long it takes to learn that a signal went to the watcher too, and so to everyone.
const WITNESS_WAIT: Duration = Duration::from_millis(150);
const TICK: Duration = Duration::from_millis(50);
const STOPS: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

#[derive(Default)]
struct Children {
    job: Option<u32>,
    status: Option<ExitStatus>,
    largest_rss: u64,
    /// The signal that the job is stopped by.
    stopped_by: Option<i32>,
    watcher: Option<u32>,
    relay: Option<u32>,
    /// The end that the relay reads. It is kept so that the job gets no SIGPIPE if the relay is killed.
    outlet: Option<OwnedFd>,
}

struct Wrapper {
    children: Children,
    to_watcher: Link,
    from_relay: Link,
    /// The signals that the watcher has had lately, each with when.
    witnessed: Vec<(i32, f64)>,
}

pub fn run(args: &Args, config: Config) -> Result<u8> {
    let inherited = Inherited::block_all();
    let passed_on = passed_on();
    let stream = args.report_stream();
    // Processes that the job leaves to themselves then stay in its tree.
    let _ = set_child_subreaper(Some(getpid()));
    let ((to_watcher, to_wrapper), (from_relay, printed)) =
        Link::pair().and_then(|one| Ok((one, Link::pair()?))).context("cannot start")?;
    let log = Log::open().filter(|_| !args.leave_stderr);
    let mut channel = (log.is_none() && !args.leave_stderr).then(Channel::open).and_then(Result::ok);
    let mut children = Children::default();
    if channel.is_some() {
        children.relay = fork(c"job-relay", &passed_on, || {
            channel.take().map(|channel| channel.outlet).iter().for_each(|outlet| relay::run(outlet, &from_relay))
        });
        channel.take_if(|_| children.relay.is_none());
    }
    let (wrapper, helpers) = (std::process::id(), Vec::from_iter(children.relay));
    children.watcher = fork(c"job-watcher", &passed_on, || {
        channel = None;
        watcher::beside_wrapper(wrapper, helpers, watcher::Lines { to_wrapper, printed, log }, stream, args, config);
    });
    let mut wrapper = Wrapper { children, to_watcher, from_relay, witnessed: Vec::new() };
    if !wrapper.may_fit(if args.require_fit { START_WAITS.1 } else { START_WAITS.0 }) && args.require_fit {
        return Ok(wrapper.give_up(
            "Not started, because of --require-fit. If the job has become smaller, run it once without that flag.",
            WILL_NOT_FIT,
        ));
    }
    let early: Vec<Received> = std::iter::from_fn(|| Set::all().take(Duration::ZERO)).collect();
    let job = match spawn(args, inherited, channel, &mut wrapper.children) {
        Ok(job) => job,
        Err(error) => {
            let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
            return Ok(wrapper.give_up(&format!("cannot run {}: {error}", printable(args.command[0].as_bytes())), code));
        }
    };
    early.iter().filter(|early| early.signal != libc::SIGCHLD).for_each(|early| signals::send(job, early.signal));
    wrapper.to_watcher.send(Message::Started(job));
    let_go_of(&passed_on);
    footprint::release_idle_code();
    let status = wrapper.attend(job);
    wrapper.await_output();
    wrapper.to_watcher.send(Message::Exited(status, wrapper.children.largest_rss));
    wrapper.await_watcher();
    // A shell leaves its loop at Ctrl-C only if its child has died of the signal. It shows 130 either way.
    let parent =
        std::fs::read_to_string(format!("/proc/{}/comm", std::os::unix::process::parent_id())).unwrap_or_default();
    if status == ExitStatus::Signal(libc::SIGINT as u8) && signals::SHELLS.contains(&parent.trim_end()) {
        signals::raise(libc::SIGINT);
    }
    Ok(status.code())
}

fn spawn(args: &Args, inherited: Inherited, channel: Option<Channel>, children: &mut Children) -> io::Result<u32> {
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    if let Some(Channel { outlet, inlet, takes_stdout }) = channel {
        if takes_stdout {
            command.stdout(inlet.try_clone()?);
        }
        command.stderr(inlet);
        children.outlet = Some(outlet);
    }
    // SAFETY: it makes only system calls, and the wrapper has only this thread.
    unsafe {
        command.pre_exec(move || {
            inherited.restore();
            Ok(())
        });
    }
    Ok(*children.job.insert(command.spawn()?.id()))
}

impl Wrapper {
    fn may_fit(&mut self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        while self.children.watcher.is_some() && Instant::now() < deadline {
            match self.to_watcher.receive(TICK) {
                Some(Message::Ready { may_fit }) => return may_fit,
                _ => self.reap(),
            }
        }
        true
    }

    fn give_up(&mut self, why: &str, code: u8) -> u8 {
        let _ = writeln!(io::stderr(), "memcliff: {why}");
        self.to_watcher.send(Message::NotStarted);
        self.await_watcher();
        code
    }

    fn attend(&mut self, job: u32) -> ExitStatus {
        let mut asked_to_stop = None;
        loop {
            self.reap();
            if let Some(status) = self.children.status {
                return status;
            }
            // The shell must see a stop only once the job has stopped, and none that a debugger made.
            let has_terminal =
                || rustix::termios::tcgetpgrp(io::stderr()).is_ok_and(|group| group.as_raw_pid() == own_group());
            let is_for_shell =
                |signal: &mut i32| asked_to_stop.is_some() || (*signal == libc::SIGTSTP && has_terminal());
            if let Some(signal) =
                self.children.stopped_by.take_if(is_for_shell).map(|signal| asked_to_stop.take().unwrap_or(signal))
            {
                signals::raise(signal);
            }
            let Some(received) = Set::all().take(Duration::from_secs(3600)) else { continue };
            match received.signal {
                libc::SIGCHLD | libc::SIGPIPE => continue,
                libc::SIGCONT => asked_to_stop = None,
                signal if STOPS.contains(&signal) => asked_to_stop = Some(signal),
                _ => {}
            }
            // The job may have asked for the size before it was copied.
            let is_resized =
                received.signal == libc::SIGWINCH && self.children.outlet.as_ref().is_some_and(tap::copy_window_size);
            if is_resized || !self.has_reached(job, &received) {
                signals::send(job, received.signal);
            }
        }
    }

    /// Whether the job has the signal already: a terminal sends it to the process group, and Slurm to every process.
    fn has_reached(&mut self, job: u32, received: &Received) -> bool {
        let (signal, now) = (received.signal, signals::clock());
        if received.sender == Some(job as i32) {
            return true;
        }
        // SAFETY: it takes a plain number.
        if unsafe { libc::getpgid(job as i32) } != own_group() {
            return false;
        }
        let is_from_terminal =
            [libc::SIGINT, libc::SIGQUIT, libc::SIGWINCH].iter().chain(&STOPS).any(|key| *key == signal);
        let (is_sure, deadline) = (received.sender.is_none() && is_from_terminal, Instant::now() + WITNESS_WAIT);
        loop {
            self.witnessed.retain(|(_, at)| now - at < 4.0 * WITNESS_WAIT.as_secs_f64());
            if let Some(place) = self.witnessed.iter().position(|(other, _)| *other == signal) {
                self.witnessed.remove(place);
                return true;
            }
            match self.to_watcher.receive(deadline.saturating_duration_since(Instant::now())) {
                Some(Message::Signalled(signal, at)) => self.witnessed.push((signal, at)),
                None if Instant::now() >= deadline => return is_sure,
                _ => {}
            }
        }
    }

    /// As a container's first process, it also reaps every orphan.
    fn reap(&mut self) {
        let children = &mut self.children;
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED) {
            let (pid, has_ended) = (Some(pid.as_raw_pid() as u32), status.exited() || status.signaled());
            if pid == children.job {
                children.stopped_by = status.stopping_signal();
                children.largest_rss = largest_rss_of_children();
                children.status = has_ended.then(|| ExitStatus::from_wait(status.as_raw()));
            } else if has_ended && pid == children.watcher {
                children.watcher = None;
                if status.exit_status() != Some(0) {
                    let is_killed = status.terminating_signal() == Some(libc::SIGKILL);
                    let hint = if is_killed {
                        " The OOM killer does that when files in a tmpfs fill the memory limit."
                    } else {
                        ""
                    };
                    let _ = writeln!(
                        io::stderr(),
                        "memcliff: The watcher has died, so there will be no warning or report.{hint}"
                    );
                }
            } else if has_ended && pid == children.relay {
                let outlet = children.outlet.as_ref().filter(|_| status.exit_status() != Some(0));
                children.relay =
                    outlet.and_then(|outlet| fork(c"job-relay", &[], || relay::run(outlet, &self.from_relay)));
                children.outlet.take_if(|_| children.relay.is_none());
            }
        }
    }

    /// A process that the job has left behind keeps the relay going, so it is enough that nothing is left to copy. The
    /// relay outlives this process, except in a container that ends with it.
    fn await_output(&mut self) {
        let (deadline, mut quiet_ticks) = (Instant::now() + OUTPUT_WAIT, 0);
        while self.children.relay.is_some() && quiet_ticks < 3 && (Instant::now() < deadline || std::process::id() == 1)
        {
            if Set::of(&[libc::SIGCHLD, libc::SIGTERM])
                .take(TICK)
                .is_some_and(|received| received.signal == libc::SIGTERM)
            {
                return;
            }
            self.reap();
            quiet_ticks = if self.children.outlet.as_ref().is_some_and(tap::is_busy) { 0 } else { quiet_ticks + 1 };
        }
    }

    fn await_watcher(&mut self) {
        let deadline = Instant::now() + REPORT_WAIT;
        while self.children.watcher.is_some() && Instant::now() < deadline {
            Set::of(&[libc::SIGCHLD]).take(TICK);
            self.reap();
        }
        self.children.watcher.into_iter().for_each(|stuck| signals::send(stuck, libc::SIGKILL));
    }
}
