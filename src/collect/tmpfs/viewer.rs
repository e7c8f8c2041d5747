//! A workload whose mounts are looked for.

use std::sync::Arc;

use crate::collect::cgroup::place::Subtree;
use crate::collect::pace::Pulse;
use crate::domain::cgroup::{CgroupId, CgroupIdentity};
use crate::domain::sample::Members;

pub struct Viewer {
    pub id: CgroupId,
    pub identity: Arc<CgroupIdentity>,
    pub members: Arc<Members>,
    pub subtree: Subtree,
    pub is_container: bool,
    pub pulse: Pulse,
}

impl Viewer {
    /// Whether it is the job of `memcliff run`, which has no cgroup to itself and no use for the host's other mounts.
    pub fn is_command(&self) -> bool {
        self.subtree.0.is_empty()
    }
}
