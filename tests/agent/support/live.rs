//! Real cgroups, made below the test's own, with real processes in them.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::agent::{Agent, Launch};
use super::fixture::{self, container_id, pod_uid};
use super::{PATIENCE, cannot_run, compile};

static WORKLOAD: LazyLock<PathBuf> = LazyLock::new(|| compile("workload.c", "workload", &[]));

/// The test's own cgroup in the hierarchy that has the memory controller.
fn own_cgroup() -> Option<PathBuf> {
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let path_in = |marker| memberships.lines().find_map(|line| Some(line.split_once(marker)?.1));
    match path_in(":memory:/") {
        Some(path) => Some(Path::new("/sys/fs/cgroup/memory").join(path)),
        None => Some(Path::new("/sys/fs/cgroup").join(path_in("0::/")?)),
    }
}

/// A subtree of cgroups that an agent takes for a whole node, with log folders of its own.
///
/// Make it before its workloads, so that it is dropped after them.
pub struct LiveNode {
    pub root: Cgroup,
    pub logs: TempDir,
}

impl LiveNode {
    /// `None`, having said so, where cgroups cannot be made.
    pub fn new() -> Option<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("memcliff-test-{}-{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        let made = own_cgroup().filter(|_| rustix::process::geteuid().is_root()).and_then(|own| {
            // Under cgroup v2 a cgroup with processes cannot give its children the controller; a parent can.
            let own = if own.ends_with("memcliff-test-runner") { own.parent()?.to_owned() } else { own };
            fs::create_dir(own.join(&name)).ok()?;
            Some(Self { root: Cgroup { path: own.join(&name) }, logs: tempfile::tempdir().unwrap() })
        });
        let usable = made.filter(|node| node.root.limit_file().exists());
        if usable.is_none() {
            cannot_run("needs root and a cgroup with the memory controller; scripts/test arranges one");
        }
        usable
    }

    pub fn agent(&self) -> Launch {
        Agent::launch().flag("--path.cgroupfs", &self.root.path).flag("--path.logs", self.logs.path())
    }

    /// A plain cgroup with a limit, and a process in it.
    pub fn limited(&self, name: &str, limit: u64) -> (Cgroup, Workload) {
        let cgroup = self.root.child(name);
        cgroup.set_limit(limit);
        let workload = cgroup.spawn();
        (cgroup, workload)
    }

    /// Adds so many empty cgroups with a limit that the node counts as large.
    pub fn crowd(&self) -> Vec<Cgroup> {
        let others: Vec<_> = (0..400).map(|index| self.root.child(format!("other-{index}"))).collect();
        others.iter().for_each(|other| other.set_limit(64 << 20));
        others
    }

    /// The cgroup of a pod in the namespace `default`.
    pub fn pod(&self, pod: &str) -> Cgroup {
        self.root.child(format!("kubepods/burstable/pod{}", pod_uid(pod)))
    }

    /// A container's cgroup and log link. Each `restart` gives another id.
    pub fn container(&self, pod: &str, container: &str, restart: u32) -> Cgroup {
        let id = container_id(&format!("{pod}/{container}/{restart}"));
        fixture::link_log(self.logs.path(), "default", pod, &pod_uid(pod), container, &id);
        self.pod(pod).child(&id)
    }
}

impl Drop for LiveNode {
    fn drop(&mut self) {
        self.root.remove();
    }
}

#[derive(Clone)]
pub struct Cgroup {
    pub path: PathBuf,
}

impl Cgroup {
    pub fn is_v2(&self) -> bool {
        self.path.join("cgroup.controllers").exists()
    }

    /// Makes it, and the levels between, unless they exist.
    pub fn child(&self, relative: impl AsRef<Path>) -> Cgroup {
        let mut path = self.path.clone();
        for name in relative.as_ref() {
            if self.is_v2() {
                fs::write(path.join("cgroup.subtree_control"), "+memory").unwrap();
            }
            path.push(name);
            fs::create_dir_all(&path).unwrap();
        }
        Cgroup { path }
    }

    fn limit_file(&self) -> PathBuf {
        self.path.join(if self.is_v2() { "memory.max" } else { "memory.limit_in_bytes" })
    }

    /// Also forbids swap, so that reaching the limit kills.
    pub fn set_limit(&self, bytes: u64) {
        fs::write(self.limit_file(), bytes.to_string()).unwrap();
        let _ = fs::write(self.path.join(if self.is_v2() { "memory.swap.max" } else { "memory.swappiness" }), "0");
    }

    pub fn spawn(&self) -> Workload {
        let mut workload = Workload::spawn();
        let procs = self.path.join("cgroup.procs");
        assert_eq!(workload.ask([b"join ", procs.as_os_str().as_encoded_bytes()].concat()), "ok");
        workload
    }

    /// Removes it and all below it, waiting for processes that are still dying.
    pub fn remove(&self) {
        let children = fs::read_dir(&self.path).into_iter().flatten().flatten();
        children.filter(|entry| entry.path().is_dir()).for_each(|entry| Cgroup { path: entry.path() }.remove());
        let deadline = Instant::now() + PATIENCE;
        while fs::remove_dir(&self.path).is_err() && self.path.exists() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

/// A process that obeys the commands listed in `tests/support/workload.c`. Dropping it kills it.
pub struct Workload {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Workload {
    pub fn program() -> &'static Path {
        &WORKLOAD
    }

    /// In the test's own cgroup.
    pub fn spawn() -> Self {
        let mut child = Command::new(&*WORKLOAD).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The answer, which is empty if the command got the process killed.
    pub fn ask(&mut self, command: impl AsRef<[u8]>) -> String {
        self.child.stdin.as_mut().unwrap().write_all(&[command.as_ref(), b"\n"].concat()).unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        answer.trim_end().to_owned()
    }

    #[track_caller]
    pub fn tell(&mut self, command: &str) -> &mut Self {
        assert_eq!(self.ask(command), "ok", "{command}");
        self
    }

    /// Has it exit with status 0.
    pub fn finish(mut self) {
        assert!(self.child.wait().unwrap().success());
    }

    /// Gives it a /dev/shm of its own.
    pub fn with_shm(&mut self, size: u64) -> &mut Self {
        self.tell(&format!("tmpfs /dev/shm size={size}"))
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A real tmpfs that only its holder has mounted, for a fixture's mount point to link to.
pub struct Tmpfs {
    pub holder: Workload,
}

impl Tmpfs {
    /// `None`, having said so, without root.
    pub fn new(size: u64) -> Option<Self> {
        let mut holder = Workload::spawn();
        if holder.ask(format!("tmpfs /dev/shm size={size},nr_inodes=1000")) != "ok" {
            cannot_run("needs root, to mount a tmpfs");
            return None;
        }
        Some(Self { holder })
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/root/dev/shm", self.holder.pid()).into()
    }

    pub fn write(&self, name: &str, bytes: u64) -> &Self {
        fs::write(self.path().join(name), vec![1; bytes as usize]).unwrap();
        self
    }
}
