# memcliff's configuration, with every key at its default. All keys are optional, and flags win over the file.
# Check a file with: memcliff check-config FILE
#
# Durations are written like 500ms, 10s or 5m; sizes like 64Mi, 64MiB or 1.5G.

web:
  # HOST:PORT, or :PORT for every interface. Flag: --web.listen-address
  listen_address: ":10142"
  # TLS and basic auth, in the Prometheus exporters' format. Flag: --web.config.file
  config_file: null

metrics:
  # full, or minimal for only what the shipped rules and dashboards read. Flag: --metrics.profile
  profile: full

control:
  # The Unix socket through which the commands reach a running agent. Unset, it is /run/memcliff/memcliff.sock
  # for root and $XDG_RUNTIME_DIR/memcliff.sock for others. Flag: --control.socket
  socket: null

log:
  # error, warn, info or debug. Flag: --log.level
  level: info
  # text or json. Flag: --log.format
  format: text

paths:
  # Flags: --path.procfs, --path.cgroupfs. A plain folder of the same files works too.
  procfs: /proc
  cgroupfs: /sys/fs/cgroup
  # Holds the kubelet's containers/ folder, whose links name pods and containers. Flag: --path.logs
  logs: /var/log
  # The runtimes' data folders. Only container names are taken from them.
  docker: /var/lib/docker
  podman: /var/lib/containers/storage
  # Where the shipped Slurm prolog leaves each job's name and account.
  slurm: /run/memcliff-slurm

sampling:
  # How often usage, limits, tmpfs fill and VRAM are read. A large node on which nothing happens reads less.
  interval: 1s
  # How often the costlier files of a quiet workload are read. Small nodes read them more often.
  detail_interval: 10s
  # The time that a peak covers. Keep it above the scrape interval.
  peak_window: 1m
  # How long kill counters and records of deaths outlive their container.
  retention: 15m

node:
  # The kubelet's evictionHard memory.available: a size, or a percentage such as 5%.
  eviction_threshold: 100Mi

# These three sources need CAP_SYS_PTRACE for other users' processes. Switch them off where the agent runs
# without it on purpose, so that it does not report itself as blind.
tmpfs:
  enabled: true
cuda_pinned:
  enabled: true
mappings:
  # Unless set, as cuda_pinned.enabled.
  enabled: null

# Witnesses OOM kills, refusals and exit statuses with eBPF. It needs Linux 5.10 with BTF, and CAP_BPF and
# CAP_PERFMON, which the agent gives up as it starts. Without them the source is absent, which raises no alert.
kernel_events:
  enabled: true
  # Where the kernel's functions cannot be traced, refusals are seen by a hook on every system call, which slows a
  # job that makes very many. Off: on such a kernel only kills, bus errors and exits are seen.
  system_call_hook: true

gpu:
  enabled: true
  # The path of libnvidia-ml.so.1. Unset, the usual places are tried. Flag: --gpu.nvml-library
  nvml_library: null
  # The largest processes of each GPU get a series each; the rest are summed as pid="other".
  max_process_series: 16
  # While no process uses a GPU, NVML is closed. It is opened once the driver has had a new user for this long, and
  # otherwise after 60 times this long. Where /proc/modules does not list the driver, it is opened this often.
  idle_interval: 5s
  # A reading that takes longer is given up, and NVML's helper process is replaced. Opening may take four times this.
  timeout: 15s

kubernetes:
  # Watch this node's pods for their workload, requests, labels and annotations. Names need no API server.
  enabled: false
  # Flag: --kubernetes.node-name, or the variable MEMCLIFF_NODE_NAME.
  node_name: null
  # Post forecasts and OOM kills as Events on the pod.
  events: true
  # Who gets no Events, written like the alerts' opt-outs.
  #   events_opt_out: [{namespace: ci}, {namespace: ml, workload: sweep, resource: shm}, {resource: open_files}]
  events_opt_out: []
  # Pod labels to copy to memcliff_pod_info, as label_<name>.
  pod_labels: [team]

state:
  # Where records of runs, deaths, kill counters and live histories are kept over a restart. Unset, the agent
  # writes nothing and remembers only while it runs. Flag: --state.dir
  dir: null

# The memory, shm or vram that a workload is meant to grow to, so that its first run does not page as it loads.
# Workloads are named as in `memcliff runs`. In Kubernetes, use the annotation memcliff/intended-size.
#   intended_sizes: {"slurm:ada/bert": {memory: 40Gi}, "docker:cache": {shm: 6Gi}}
intended_sizes: {}
