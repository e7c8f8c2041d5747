#!/usr/bin/env bash
# Lints and renders everything in deploy/, and has a real kube-apiserver on loopback validate the manifests.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/tools.sh
source scripts/tools.sh

use_tools kubernetes-helm kubernetes-client kubernetes-server etcd docker-compose
use_python deploy-check pytest==8.4.2 PyYAML==6.0.3 cloudcoil==0.6.0 cloudcoil.models.prometheus_operator==0.80.1.0
# Naming a test keeps the dependencies' features as in `cargo test`, so they are not built twice.
cargo build --quiet --locked --bin memcliff --test agent
export PYTHONPATH=tests/support MEMCLIFF=${CARGO_TARGET_DIR:-$PWD/target}/debug/memcliff
# cloudcoil brings a plugin that is of no use here.
PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest -q -p no:cacheprovider tests/deploy "$@"
