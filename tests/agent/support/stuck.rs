//! A real process that hangs with its memory lock held.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use tempfile::NamedTempFile;

use super::live::Cgroup;
use super::{compile, eventually};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| compile("stuck.c", "stuck", &[]));

/// Dropping it kills it.
pub struct StuckProcess {
    parent: Child,
    _mountpoint: NamedTempFile,
}

impl StuckProcess {
    /// It joins the cgroup only once it hangs, so that no read comes first.
    pub fn start_in(cgroup: &Cgroup) -> Self {
        let mountpoint = NamedTempFile::new().unwrap();
        let mut parent = Command::new(&*PROGRAM)
            .arg(mountpoint.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let pid = BufReader::new(parent.stdout.take().unwrap()).lines().next();
        let stuck = Self { parent, _mountpoint: mountpoint };
        let pid = pid.expect("it needs FUSE").unwrap();
        eventually("the process to hang", || {
            fs::read_to_string(format!("/proc/{pid}/status")).unwrap().contains("State:\tD").then_some(())
        });
        fs::write(cgroup.path.join("cgroup.procs"), pid).unwrap();
        stuck
    }

    pub fn release(&mut self) {
        writeln!(self.parent.stdin.as_mut().unwrap()).unwrap();
    }
}

impl Drop for StuckProcess {
    fn drop(&mut self) {
        let _ = self.parent.kill();
        let _ = self.parent.wait();
    }
}
