#!/bin/sh
# Prepares fresh namespaces for a kubelet, from inside them, and runs a command.
set -eu

for folder in /run /var/lib /var/log; do mount --no-mtab -t tmpfs tmpfs "$folder"; done
mkdir /run/tmp /run/sysctl
export TMPDIR=/run/tmp HOME=/run/tmp

# Mounted anew, each hierarchy shows only our own group.
umount --recursive /sys/fs/cgroup
mount -t tmpfs tmpfs /sys/fs/cgroup
echo "$KUBESWEEP_NODE_CGROUPS" | while read -r mount type options; do
	mkdir -p "$mount"
	mount -t "$type" -o "$options" "$type" "$mount"
done
if [ -f /sys/fs/cgroup/cgroup.controllers ]; then
	# Version 2 hands controllers down only from a group that has no processes.
	mkdir /sys/fs/cgroup/init
	echo $$ >/sys/fs/cgroup/init/cgroup.procs
	read -r controllers </sys/fs/cgroup/cgroup.controllers
	for controller in $controllers; do echo "+$controller" >/sys/fs/cgroup/cgroup.subtree_control; done
fi

# The kubelet would write these to the host's kernel, unless it finds them set.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=$(mktemp -p /run/sysctl)
	echo "${setting#*=}" >"$file"
	mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

busybox hostname node
busybox ip link set lo up
busybox ip address add 192.0.2.1/32 dev lo
exec "$@"
