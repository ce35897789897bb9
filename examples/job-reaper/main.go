// Command job-reaper deletes finished Jobs and Pods. It takes the flags of kube-cleanup-operator,
// with the same defaults, and runs once: put it in a CronJob.
//
//	job-reaper -n ci --delete-failed-after 1d --keep-last 3 --dry-run
package main

import (
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/examples/job-reaper/command"
)

func main() { cli.Main(command.New()) }
