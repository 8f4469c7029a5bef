#!/bin/sh
# Runs three NATS servers and three pubsub nodes on loopback, until interrupted.
# Usage: local.sh FOLDER [FLAGS OF pubsub serve], with both programs on PATH.
# Each port below is the first of three.
set -eu
: "${NODE_PORT:=50051}" "${NATS_PORT:=4222}" "${ROUTE_PORT:=6222}"
folder=$1
shift
mkdir -p "$folder"

three() { echo "${1}127.0.0.1:$2,${1}127.0.0.1:$(($2 + 1)),${1}127.0.0.1:$(($2 + 2))"; }

servers='' nodes=''
# The nodes go first, while NATS is there for them to leave.
stop() {
	trap '' INT TERM HUP
	for process in $nodes $servers; do
		kill "$process" 2>/dev/null && kill -CONT "$process" 2>/dev/null && wait "$process" || true
	done
}
trap stop EXIT
trap 'exit 0' INT TERM HUP

for i in 0 1 2; do
	nats-server --config "$(dirname "$0")/local.conf" --name "nats$i" --store_dir "$folder/nats$i" \
		--addr 127.0.0.1 --port $((NATS_PORT + i)) --cluster_name local \
		--cluster "nats://127.0.0.1:$((ROUTE_PORT + i))" --routes "$(three nats:// "$ROUTE_PORT")" \
		>"$folder/nats$i.log" 2>&1 &
	servers="$servers $!"
	echo "NATS server on 127.0.0.1:$((NATS_PORT + i)): process $!, log in $folder/nats$i.log"
done
for i in 0 1 2; do
	pubsub serve --listen "127.0.0.1:$((NODE_PORT + i))" --nats "$(three nats:// "$NATS_PORT")" \
		--data-dir "$folder/node$i" "$@" >"$folder/node$i.log" 2>&1 &
	nodes="$nodes $!"
	echo "node on 127.0.0.1:$((NODE_PORT + i)): process $!, log in $folder/node$i.log"
done

for i in 0 1 2; do
	until pubsub health --server "127.0.0.1:$((NODE_PORT + i))" >/dev/null 2>&1; do
		for process in $servers $nodes; do
			if ! kill -0 "$process" 2>/dev/null; then
				tail -n 2 "$folder"/*.log >&2
				exit 1
			fi
		done
		sleep 0.2
	done
done
echo "Ready: export PUBSUB_SERVER=$(three '' "$NODE_PORT")"
echo "Ctrl-C stops everything."
wait
