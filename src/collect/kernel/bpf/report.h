// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0-only
// Gets a fact to the agent: drops strangers' facts, describes cgroups, and keeps a flood from filling the ring.
#pragma once

#include "linux.h"
#include "wire.h"

enum { RING_BYTES = 1 << 19, MOST_LEVELS = 32, TALLIES_TRIED = 4 };
// A cgroup that sends more than this of one kind in a second may use only the first part of the ring.
enum { FAIR_SHARE = 16, FLOOD_BYTES = RING_BYTES / 4 };

struct pair {
    u64 first, second;
};

struct {
    int (*type)[RING];
    int (*max_entries)[RING_BYTES];
} ring SECTION(".maps");

MAP(board, ARRAY, 1, u32, struct board, MMAPABLE);
// By cgroup: the epoch and `has_limit` of its last description.
MAP(described, LRU_HASH, 4096, u64, u64, 0);
// By cgroup and kind: a second, and how many events it sent in it.
MAP(rates, LRU_HASH, 2048, struct pair, struct pair, 0);
// By pid and start time: when the process was last refused something.
MAP(refused, LRU_HASH, 4096, struct pair, u64, 0);
// The tallies that are being taken. It stands in for compare-and-swap, which BPF has only from Linux 5.12.
MAP(taking, HASH, 64, u32, u8, 0);

INLINE struct board *the_board(void) {
    u32 first = 0;
    return map_lookup(&board, &first);
}

INLINE struct pair process_key(struct task_struct *task) {
    struct task_struct *leader = READ(task->group_leader);
    return (struct pair){READ(task->tgid), READ(leader->start_boottime)};
}

INLINE void begin(struct event *event, enum kind kind, struct task_struct *task, struct cgroup_subsys_state *cgroup) {
    __builtin_memset(event, 0, sizeof *event);
    event->kind = kind, event->pid = READ(task->tgid), event->at = monotonic_ns(), event->cgroup = id_of(cgroup);
}

// "No limit" is the most pages whose bytes fit a signed word.
INLINE bool has_limit(struct board *board, struct mem_cgroup *cgroup) {
    return READ(cgroup->memory.max) < ~0ULL >> 1 >> board->page_shift;
}

OUTLINE bool is_watched(struct board *board, struct cgroup_subsys_state *cgroup) {
    for (int depth = 0; depth <= MOST_LEVELS; depth++) {
        if (!cgroup) return false;
        if (id_of(cgroup) == board->root) return true;
        cgroup = READ(cgroup->parent);
    }
    __sync_fetch_and_add(&board->lost, 1);
    return false;
}

// A usual name takes only its own length of the ring. The longest does not fit a program's stack.
INLINE bool send_level(struct level level, const char *name) {
    struct { struct level level; char name[96]; } usual = {level};
    u64 length = read_kernel_string(usual.name, sizeof usual.name, name);
    if (length < sizeof usual.name) return !ring_output(&ring, &usual, sizeof level + length, NO_WAKEUP);

    struct { struct level level; char name[256]; } *longest = ring_reserve(&ring, sizeof *longest, 0);
    if (!longest) return false;
    longest->level = level;
    read_kernel_string(longest->name, sizeof longest->name, name);
    ring_submit(longest, NO_WAKEUP);
    return true;
}

// Not static, so that the verifier checks it once and not once for each level. Such a function takes only numbers.
__attribute__((noinline)) int describe(u64 address) {
    struct cgroup_subsys_state *cgroup = (void *)address;
    struct board *board = the_board();
    if (!board) return false;
    struct level level = {LEVEL, has_limit(board, (void *)cgroup), id_of(cgroup)};
    u64 version = board->epoch << 1 | level.has_limit;
    u64 *sent = map_lookup(&described, &level.id);
    if (sent && *sent == version) return true;

    level.parent = id_of(READ(cgroup->parent));
    struct kernfs_node *folder = folder_of(cgroup);
    if (!send_level(level, READ(folder->name))) return false;
    map_update(&described, &level.id, &version, ANY);
    return true;
}

INLINE bool is_flooding(struct event *event) {
    struct pair key = {event->cgroup, event->kind}, fresh = {event->at >> 30, 1};
    struct pair *rate = map_lookup(&rates, &key);
    if (rate && rate->first == fresh.first) return ++rate->second > FAIR_SHARE;
    map_update(&rates, &key, &fresh, ANY);
    return false;
}

INLINE bool try_to_send(struct board *board, struct cgroup_subsys_state *cgroup, struct event *event) {
    bool ends_container = event->kind == EXIT && event->exit.flags & IS_INIT;
    if (!ends_container && is_flooding(event) && ring_query(&ring, UNREAD_BYTES) > FLOOD_BYTES) return false;
    for (int depth = 0; depth < MOST_LEVELS && id_of(cgroup) != board->root; depth++) {
        if (!describe((u64)cgroup)) return false;
        cgroup = READ(cgroup->parent);
    }
    return !ring_output(&ring, event, sizeof *event, NO_WAKEUP);
}

// `cgroup` is the event's, and is watched.
INLINE bool send(struct board *board, struct cgroup_subsys_state *cgroup, struct event *event) {
    if (try_to_send(board, cgroup, event)) return true;
    __sync_fetch_and_add(&board->lost, 1);
    return false;
}

// The current process was refused something. The first time is an event, and repeats only add to its tally.
__attribute__((noinline)) int refuse(u32 resource, u64 limit, u32 device) {
    struct task_struct *task = current_task();
    struct cgroup_subsys_state *cgroup = memory_cgroup_of(task);
    struct board *board = the_board();
    if (!board || !is_watched(board, cgroup)) return 0;
    struct pair process = process_key(task);
    struct event event;
    begin(&event, REFUSAL, task, cgroup);
    event.refusal.resource = resource, event.refusal.device = device, event.refusal.limit = limit;

    u64 *last_refused = map_lookup(&refused, &process);
    if (last_refused)
        *last_refused = event.at;
    else
        map_update(&refused, &process, &event.at, ANY);

    // A tmpfs's device is a minor number of 20 bits. The lowest bit keeps an owner from looking free or retired.
    u64 owner = event.cgroup << 24 | (device & 0xfffff) << 4 | resource << 1 | 1;
    u32 start = owner * 0x9e3779b97f4a7c15 >> 40, index = NO_TALLY;
    for (u32 step = 0; step < TALLIES_TRIED; step++) {
        u32 tried = (start + step) % TALLIES;
        struct tally *tally = &board->tallies[tried];
        u64 holder = *(volatile u64 *)&tally->owner;
        if (holder == owner) {
            tally->at = event.at, tally->limit = limit, tally->pid = event.pid;
            __sync_fetch_and_add(&tally->count, 1);
            return 0;
        }
        if (holder == FREE) index = tried;
    }

    u8 nothing = 0;
    u32 lock = index;
    bool is_locked = index != NO_TALLY && !map_update(&taking, &lock, &nothing, IF_NEW);
    volatile u64 *holder = &board->tallies[*(volatile u32 *)&lock % TALLIES].owner;
    event.refusal.tally = is_locked && *holder == FREE ? index : NO_TALLY;
    if (send(board, cgroup, &event) && event.refusal.tally != NO_TALLY) *holder = owner;
    if (is_locked) map_delete(&taking, &lock);
    return 0;
}
