//! Tests of the real binary, in one program so that it is linked once.

#[allow(dead_code)]
mod support;

mod calm_node;
mod captured_node;
mod commands;
mod control_socket;
mod cuda_pinned;
mod endings;
mod explain;
mod faults;
mod fixture_memory;
mod gpu_attribution;
mod gpu_drivers;
mod gpu_helper;
mod gpu_lifecycle;
mod host_mounts;
mod http;
mod http_access;
mod invocation;
mod kernel_events;
mod large_node;
mod layouts;
mod limits;
mod live_memory;
mod live_tmpfs;
mod reclaimable;
mod remembering;
mod reruns;
mod rights;
mod run_endings;
mod run_incidents;
mod run_memory;
mod run_transparency;
mod slurm_in_pod;
mod state_folder;
mod traces;
