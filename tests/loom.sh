#!/bin/sh
# Model-checks the breaker, the semaphore and the pool with loom: src/models.
# An argument picks models by name, such as `pool::`. LOOM_MAX_PREEMPTIONS searches deeper.
set -eu
cd "$(dirname "$0")/.."

# `cargo rustc` gives the cfg to this crate alone, where RUSTFLAGS would rebuild every dependency.
artifacts=$(cargo rustc --quiet --all-features --lib --profile test \
    --message-format json-render-diagnostics -- --cfg hystrix_loom)
models=$(printf '%s\n' "$artifacts" | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
filter="models::${1:-}"

if ! "$models" --list "$filter" | grep -q ': test$'; then
    echo "no model is named $filter" >&2
    exit 1
fi
exec "$models" "$filter"
