#!/usr/bin/env bash
# Runs the agent against a real kube-apiserver on loopback: the pod and node watches, Events, and outages.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/tools.sh
source scripts/tools.sh

use_tools kubernetes-client kubernetes-server etcd
use_python kubernetes-check pytest==8.4.2
# Naming a test keeps the dependencies' features as in `cargo test`, so they are not built twice.
cargo build --quiet --locked --bin memcliff --test agent
export MEMCLIFF=${CARGO_TARGET_DIR:-$PWD/target}/debug/memcliff
PYTHONPATH=tests/support python3 -m pytest -q -p no:cacheprovider tests/kubernetes "$@"
