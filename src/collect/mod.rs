//! Everything that reads the system. Sources only read; `sampler` runs them and gathers a `Sample`.

pub mod cgroup;
mod cost;
pub mod cuda;
pub mod error_lines;
pub mod fault;
pub mod files;
pub mod gpu;
pub mod health;
pub mod heap;
pub mod kernel;
pub mod kubernetes;
pub mod mappings;
pub mod names;
pub mod node;
pub mod pace;
pub mod process;
pub mod sampler;
pub mod shared;
mod slab;
pub mod source;
pub mod standpoint;
mod swing;
pub mod tmpfs;
pub mod worker;
