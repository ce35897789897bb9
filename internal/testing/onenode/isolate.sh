#!/bin/sh
# Runs a command in namespaces and cgroups of its own, and then removes the cgroups. All else goes
# with the namespaces. It needs $KUBESWEEP_NODE_SETUP, the script that prepares them from inside.
set -eu

# One line for each hierarchy: where it is mounted, its type and its options.
KUBESWEEP_NODE_CGROUPS=$(awk '$3 ~ /^cgroup2?$/ && $2 ~ "^/sys/fs/cgroup" { print $2, $3, $4 }' /proc/self/mounts)
export KUBESWEEP_NODE_CGROUPS

groups=$(echo "$KUBESWEEP_NODE_CGROUPS" | while read -r mount type options; do
	# A version 2 group that has processes cannot hand controllers down, so start from the top.
	own=
	if [ "$type" = cgroup ]; then
		own=$(awk -F: -v options=",$options," '$2 != "" && index(options, "," $2 ",") { print $3 }' /proc/self/cgroup)
	fi
	[ -d "$mount$own" ] || own=
	echo "$mount${own%/}/kubesweep-node-$$"
done)

tidy() {
	trap '' INT TERM HUP # a dying parent signals once for each of its threads
	[ -z "$child" ] || kill -KILL "$child" 2>/dev/null || true
	for group in $groups; do
		tries=0
		while [ -d "$group" ] && ! find "$group" -depth -type d -exec rmdir {} + 2>/dev/null; do
			[ $((tries += 1)) -lt 300 ] || { echo "cannot remove $group" >&2; exit 1; }
			sleep 0.1
		done
	done
}
child=
trap tidy EXIT
trap 'trap "" INT TERM HUP; exit 1' INT TERM HUP

for group in $groups; do
	mkdir "$group"
	for setting in cpuset.cpus cpuset.mems; do
		[ ! -f "$group/$setting" ] || [ -f "$group/cgroup.type" ] || cat "$group/../$setting" >"$group/$setting"
	done
done

join='for group in $0; do echo $$ >"$group/cgroup.procs"; done; exec unshare --cgroup "$@"'
unshare --mount --net --pid --uts --ipc --fork --kill-child --mount-proc \
	sh -euc "$join" "$groups" sh -c "$KUBESWEEP_NODE_SETUP" setup "$@" &
child=$!
status=0
wait $child || status=$?
child=
exit $status
