#!/bin/sh
# Runs a temporary Cluster of three primaries and three replicas until it is interrupted.
#   cluster.sh SERVER MODULE
set -eu
server=$1 module=$2 first_port=${FIRST_PORT:-7001}
cli=$(dirname "$server")/redis-cli
directory=$(mktemp -d)
pids= nodes=
trap 'kill $pids 2>/dev/null; wait; rm -rf "$directory"' EXIT
trap 'exit 0' INT TERM HUP

for port in $(seq "$first_port" $((first_port + 5))); do
    mkdir "$directory/$port"
    "$server" --bind 127.0.0.1 --port "$port" --dir "$directory/$port" --save '' --cluster-enabled yes \
        --loadmodule "$module" >"$directory/$port/log" 2>&1 &
    pids="$pids $!" nodes="$nodes 127.0.0.1:$port"
    until grep -q 'Ready to accept' "$directory/$port/log" 2>/dev/null; do
        kill -0 $! 2>/dev/null || { tail -n 3 "$directory/$port/log" >&2; exit 1; }
        sleep 0.1
    done
done
"$cli" --cluster create $nodes --cluster-replicas 1 --cluster-yes >/dev/null
echo "==> Connect with: $cli -c -p $first_port    Stop with Ctrl-C."
wait
