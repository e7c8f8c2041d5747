paths:
  cgroupfs: /host/sys/fs/cgroup
  # Containers' names are read through the host's pid 1. Mounting Docker's folder instead would keep the
  # /dev/shm of stopped containers alive.
  docker: /proc/1/root/var/lib/docker
  # The names of pods, if the machine runs a kubelet too.
  logs: /proc/1/root/var/log
