//! Keeps the agent's resident memory small.

use procfs::process::{MMPermissions, MMapPath, MemoryMap, Process};

const LEAST_HEAP_BLOCK: usize = 512 << 10;
/// glibc refuses a higher threshold.
const MOST_HEAP_BLOCK: usize = 32 << 20;
const HEAP_BLOCK_PER_CGROUP: usize = 1 << 10;

/// Limits glibc to one arena and turns off huge pages. Both would multiply the RSS, and more arenas gain nothing
/// because the agent's threads seldom run at once.
pub fn tune_allocator() {
    #[cfg(target_env = "gnu")]
    // SAFETY: mallopt takes plain numbers, and no other thread exists yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
    // From the start, or the kernel's types would be read into the heap, and leave it full of holes.
    HeapBlock::default().fit(0);
    let _ = rustix::thread::disable_transparent_huge_pages(true);
}

/// The size from which glibc gives a freed block back to the kernel. A snapshot's lists are made at every sample, so
/// they should be below it and be reused; a scrape's body should be above it. Both grow with the node.
#[derive(Default)]
pub struct HeapBlock(usize);

impl HeapBlock {
    pub fn fit(&mut self, cgroups: usize) {
        let bytes = (cgroups * HEAP_BLOCK_PER_CGROUP).next_power_of_two().clamp(LEAST_HEAP_BLOCK, MOST_HEAP_BLOCK);
        if std::mem::replace(&mut self.0, bytes) != bytes {
            #[cfg(target_env = "gnu")]
            // SAFETY: mallopt takes plain numbers, and holds the lock of the only arena.
            unsafe {
                libc::mallopt(libc::M_MMAP_THRESHOLD, bytes as libc::c_int);
                libc::mallopt(libc::M_TRIM_THRESHOLD, bytes as libc::c_int);
            }
        }
    }
}

/// Unmaps the pages of code and constants touched so far. Many served once, as for parsing the configuration, and will not be
/// used again; the kernel maps the rest back in from the page cache as it is used.
pub fn release_idle_code() {
    let Ok(maps) = Process::myself().and_then(|agent| agent.maps()) else { return };
    let Ok(own_file) = std::env::current_exe().map(MMapPath::Path) else { return };
    let is_unwritten = |map: &&MemoryMap| {
        let is_code = map.perms.contains(MMPermissions::EXECUTE) && matches!(map.pathname, MMapPath::Path(_));
        // A later read-only mapping holds relocated pointers, which are not in the file.
        let is_own_constants = map.pathname == own_file && map.offset == 0;
        (is_code || is_own_constants) && !map.perms.contains(MMPermissions::WRITE)
    };
    for map in maps.iter().filter(is_unwritten) {
        let (start, end) = map.address;
        // SAFETY: these pages are never written to, so they come back from the file as they were.
        unsafe { libc::madvise(start as *mut libc::c_void, (end - start) as usize, libc::MADV_DONTNEED) };
    }
}
