#!/usr/bin/env bash
# The dashboards: the committed JSON is what its source generates, and every query answers, rightly, on a real
# Prometheus that scrapes the real agent. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=scripts/tools.sh
source scripts/tools.sh

use_python dashboards "$(cat dashboards/src/requirements.txt)" mypy==2.5.0 pytest==8.4.2
mypy --strict --cache-dir target/mypy-dashboards dashboards/src

generated=$(mktemp -d)
trap 'rm -rf "$generated"' EXIT
python3 -B dashboards/src/generate.py "$generated"
if ! diff --brief --exclude=src dashboards "$generated"; then
  echo "dashboards/*.json differ from their source: run scripts/dashboards" >&2
  exit 1
fi

pytest=(python3 -B -m pytest -q -p no:cacheprovider -o pythonpath="$PWD/tests/support")
# The nodes' /dev/shm are real mounts, in a namespace that ends with the test.
private=(unshare --mount)
[[ $EUID == 0 ]] || private+=(--map-root-user)
if ! "${private[@]}" true; then
  "${pytest[@]}" tests/dashboards/test_json.py
  echo "the dashboards' queries were not run: that needs root or user namespaces" >&2
  exit 77
fi

use_tools kubernetes-server etcd
# With a test target, the dependencies that cargo test built are reused.
cargo build --quiet --bin memcliff --test agent
export MEMCLIFF=${CARGO_TARGET_DIR:-$PWD/target}/debug/memcliff
"${private[@]}" "${pytest[@]}" tests/dashboards "$@"
