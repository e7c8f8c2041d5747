/* stuck FILE: starts a child that hangs in mmap with its memory lock held, as on a dead network file system, and
 * prints the child's pid. A line of input frees the child, and the end of input ends both.
 *
 * FILE is covered by a FUSE file whose reads are never answered. Mapping it for direct I/O waits for such a read.
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { BYTES = 65536 };

static void hang(const char *path) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  /* The agent reads `maps` only of a process with shared memory. */
  memset(mmap(NULL, BYTES, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), 1, BYTES);
  /* Recent kernels lock each mapping by itself, so a reader waits only where one is being replaced. */
  void *replaced = mmap(NULL, BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  int direct = open(path, O_RDONLY | O_NONBLOCK), cached = open(path, O_RDONLY);
  posix_fadvise(cached, 0, BYTES, POSIX_FADV_WILLNEED);
  mmap(replaced, BYTES, PROT_READ, MAP_PRIVATE | MAP_FIXED, direct, 0);
  for (;;) pause();
}

static void reply(int fuse, const struct fuse_in_header *request, void *body, size_t bytes) {
  struct fuse_out_header header = {.len = sizeof header + bytes, .unique = request->unique};
  if (writev(fuse, (struct iovec[]){{&header, sizeof header}, {body, bytes}}, 2) < 0) err(1, "reply");
}

static void serve_until_read(int fuse) {
  static _Alignas(8) char buffer[2 * BYTES];
  const struct fuse_in_header *request = (void *)buffer;
  while (read(fuse, buffer, sizeof buffer) > 0) {
    if (request->opcode == FUSE_READ) return;
    if (request->opcode == FUSE_INIT) {
      struct fuse_init_out init = {.major = 7, .minor = 26, .max_readahead = BYTES, .flags = FUSE_ASYNC_READ};
      reply(fuse, request, &init, sizeof init);
    } else if (request->opcode == FUSE_GETATTR) {
      struct fuse_attr_out file = {.attr_valid = 3600, .attr = {.ino = 1, .size = BYTES, .mode = S_IFREG | 0444}};
      reply(fuse, request, &file, sizeof file);
    } else if (request->opcode == FUSE_OPEN) {
      const struct fuse_open_in *wanted = (void *)(request + 1);
      struct fuse_open_out opened = {.open_flags = wanted->flags & O_NONBLOCK ? FOPEN_DIRECT_IO : 0};
      reply(fuse, request, &opened, sizeof opened);
    } else {
      errx(1, "unexpected request %u", request->opcode);
    }
  }
  err(1, "read");
}

int main(int count, char **arguments) {
  if (count != 2) errx(2, "usage: stuck FILE");
  if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL)) err(1, "unshare");
  char text[80];
  int fuse = open("/dev/fuse", O_RDWR);
  snprintf(text, sizeof text, "fd=%d,rootmode=100000,user_id=0,group_id=0,default_permissions", fuse);
  if (fuse < 0 || mount("stuck", arguments[1], "fuse", 0, text)) err(1, "mount");
  pid_t child = fork();
  if (child == 0) {
    close(fuse);
    hang(arguments[1]);
  }
  serve_until_read(fuse);
  printf("%d\n", child);
  fflush(stdout);
  while (fgets(text, sizeof text, stdin)) close(fuse);
  return 0;
}
