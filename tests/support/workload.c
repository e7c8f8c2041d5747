/* A process for the live tests, which holds what it is told to. It reads one command a line, answers
 * "ok" or "error: ...", and exits with its children when its input closes. Sizes are bytes.
 *
 *   join FILE            move into the cgroup whose cgroup.procs this is
 *   tmpfs PATH OPTIONS   mount a tmpfs, in a mount namespace of its own
 *   anon N               touch private memory
 *   lock N, pin N        the same, then mlock it or register it with io_uring
 *   shared N, memfd N, sysv N    touch shared memory that is on no mount
 *   file PATH N          write a file
 *   unlinked FOLDER N    write a file that has no name, and keep it open
 *   map PATH             map a file's first page
 *   release              close the last unlinked file, or dead mount
 *   fds N, nofile N      open descriptors; set their soft limit
 *   mappings N           make that many mappings
 *   remap N              map, touch and unmap a shared page that many times
 *   fork N               start idle children
 *   worker N             start a child that touches private memory, and wait until it has or is killed
 *   reuse PID            start an idle child that has this pid
 *   dead PATH            mount a FUSE file system that never answers, until "release"
 *   name TEXT            set the process's name to the rest of the line
 *   sh COMMAND           run the rest of the line
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/io_uring.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static int releasable = -1;

static char *touch(size_t bytes, int flags, int fd) {
  char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, 0);
  if (start == MAP_FAILED) return NULL;
  madvise(start, bytes, MADV_NOHUGEPAGE);
  return memset(start, 1, bytes);
}

static char *touch_private(size_t bytes) { return touch(bytes, MAP_PRIVATE | MAP_ANONYMOUS, -1); }

static int fill(int fd, size_t bytes) {
  static char block[65536];
  while (fd >= 0 && bytes > 0) {
    ssize_t written = write(fd, block, bytes < sizeof block ? bytes : sizeof block);
    if (written < 0) return -1;
    bytes -= written;
  }
  return fd < 0 ? -1 : 0;
}

static int write_file(const char *path, size_t bytes) {
  int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0644);
  return fill(fd, bytes) || fsync(fd) || close(fd);
}

static int join(const char *procs) {
  int fd = open(procs, O_WRONLY);
  return fd < 0 || write(fd, "0", 1) < 0 || close(fd);
}

static int mount_tmpfs(const char *path, const char *options) {
  static int has_namespace;
  if (!has_namespace++ && (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL))) return -1;
  return mount("shm", path, "tmpfs", 0, options);
}

static int lock(size_t bytes) {
  char *start = touch_private(bytes);
  return !start || mlock(start, bytes);
}

static int pin(size_t bytes) {
  /* Recent kernels leave VmPin alone for a process with CAP_IPC_LOCK, which containers seldom have. */
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  struct __user_cap_data_struct capabilities[2];
  if (syscall(SYS_capget, &header, capabilities)) return -1;
  capabilities[0].effective &= ~(1u << CAP_IPC_LOCK);
  if (syscall(SYS_capset, &header, capabilities)) return -1;
  struct io_uring_params params = {0};
  struct iovec buffer = {touch_private(bytes), bytes};
  long ring = syscall(SYS_io_uring_setup, 1, &params);
  return ring < 0 || syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &buffer, 1);
}

static int hold_memfd(size_t bytes) {
  int fd = memfd_create("held", 0);
  return fd < 0 || ftruncate(fd, bytes) || !touch(bytes, MAP_SHARED, fd);
}

static int hold_sysv(size_t bytes) {
  int id = shmget(IPC_PRIVATE, bytes, 0600);
  char *start = shmat(id, NULL, 0);
  if (start == (char *)-1) return -1;
  memset(start, 1, bytes);
  return shmctl(id, IPC_RMID, NULL);
}

static int set_descriptor_limit(size_t soft) {
  struct rlimit limit;
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = soft;
  return setrlimit(RLIMIT_NOFILE, &limit);
}

/* Neighbours differ in protection, or the kernel would merge them. */
static int make_mappings(size_t count) {
  for (size_t i = 0; i < count; i++)
    if (mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED) return -1;
  return 0;
}

static int remap(size_t count) {
  while (count--) {
    char *page = touch(4096, MAP_SHARED | MAP_ANONYMOUS, -1);
    if (!page || munmap(page, 4096)) return -1;
  }
  return 0;
}

static int start_child(size_t bytes) {
  int ready[2];
  if (pipe(ready)) return -1;
  pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (bytes) touch_private(bytes);
    close(ready[0]);
    close(ready[1]);
    for (;;) pause();
  }
  char byte;
  close(ready[1]);
  return read(ready[0], &byte, 1) < 0 || close(ready[0]) || child < 0;
}

static int start_child_as(pid_t pid) {
  struct clone_args arguments = {.exit_signal = SIGCHLD, .set_tid = (size_t)&pid, .set_tid_size = 1};
  long child = syscall(SYS_clone3, &arguments, sizeof arguments);
  if (child != 0) return child < 0;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (;;) pause();
}

static int mount_dead(const char *path) {
  char options[80];
  releasable = open("/dev/fuse", O_RDWR | O_CLOEXEC);
  snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", releasable);
  return releasable < 0 || mount("dead", path, "fuse", 0, options);
}

static int run(const char *command, char *rest) {
#define IS(name) (!strcmp(command, name))
  if (IS("name")) return prctl(PR_SET_NAME, rest);
  if (IS("sh")) return system(rest);
  if (IS("join")) return join(rest);
  if (IS("map")) return mmap(NULL, 4096, PROT_READ, MAP_SHARED, open(rest, O_RDONLY), 0) == MAP_FAILED;
  if (IS("dead")) return mount_dead(rest);
  if (IS("release")) return close(releasable);
  /* The last word is the number or the options, and a path before it may hold spaces. */
  char *last = strrchr(rest, ' ');
  if (last) *last++ = 0; else last = rest;
  size_t n = strtoull(last, NULL, 10);
  if (IS("tmpfs")) return mount_tmpfs(rest, last);
  if (IS("anon")) return !touch_private(n);
  if (IS("lock")) return lock(n);
  if (IS("pin")) return pin(n);
  if (IS("shared")) return !touch(n, MAP_SHARED | MAP_ANONYMOUS, -1);
  if (IS("memfd")) return hold_memfd(n);
  if (IS("sysv")) return hold_sysv(n);
  if (IS("file")) return write_file(rest, n);
  if (IS("unlinked")) return fill(releasable = open(rest, O_RDWR | O_TMPFILE, 0600), n);
  if (IS("nofile")) return set_descriptor_limit(n);
  if (IS("mappings")) return make_mappings(n);
  if (IS("remap")) return remap(n);
  if (IS("reuse")) return start_child_as(n);
  if (IS("worker")) return start_child(n);
  if (IS("fds") || IS("fork")) {
    while (n--)
      if (IS("fds") ? dup(0) < 0 : start_child(0)) return -1;
    return 0;
  }
  errno = EINVAL;
  return -1;
}

int main(void) {
  char line[8192];
  while (fgets(line, sizeof line, stdin)) {
    line[strcspn(line, "\n")] = 0;
    char *rest = line + strcspn(line, " ");
    if (*rest) *rest++ = 0;
    if (run(line, rest)) printf("error: %s\n", strerror(errno)); else puts("ok");
    fflush(stdout);
  }
  return 0;
}
