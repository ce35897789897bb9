// Command kubesweep holds every program as a subcommand. Installed as kubectl-sweep, it is a
// kubectl plugin.
//
//	kubesweep janitor -A --dry-run
//	kubectl sweep orphan-scan -n shop
package main

import (
	"github.com/kubesweep/kubesweep/cleanup/cli"
	agentteardown "github.com/kubesweep/kubesweep/examples/agent-teardown/command"
	cordoncheck "github.com/kubesweep/kubesweep/examples/cordon-check/command"
	imagecheck "github.com/kubesweep/kubesweep/examples/image-check/command"
	janitor "github.com/kubesweep/kubesweep/examples/janitor/command"
	jobreaper "github.com/kubesweep/kubesweep/examples/job-reaper/command"
	longhornnodes "github.com/kubesweep/kubesweep/examples/longhorn-nodes/command"
	orphanscan "github.com/kubesweep/kubesweep/examples/orphan-scan/command"
	predeletehook "github.com/kubesweep/kubesweep/examples/predelete-hook/command"
)

func main() { cli.Main(program()) }

func program() cli.Commands {
	return cli.Commands{
		Name: "kubesweep", Summary: "Cleans up a Kubernetes cluster, and keeps whatever is in doubt.",
		Headings: []cli.Heading{
			{Title: "Start here", Commands: []string{"report", "run", "restore"}},
			{Title: "Rules and backups", Commands: []string{"validate", "test", "explain", "serve", "history"}},
			{Title: "Cleanup without rules", Commands: []string{"janitor", "job-reaper", "orphan-scan", "uninstall", "predelete-hook", "stuck"}},
			{Title: "Private registries", Commands: []string{"image-check"}},
			{Title: "For Rancher and Longhorn", Commands: []string{"agent-teardown", "cordon-check", "longhorn-nodes"}},
		},
		Commands: map[string]cli.Command{
			"agent-teardown": agentteardown.New(),
			"cordon-check":   cordoncheck.New(),
			"explain":        explainRules(),
			"history":        showHistory(),
			"image-check":    imagecheck.New(),
			"janitor":        janitor.New(),
			"job-reaper":     jobreaper.New(),
			"longhorn-nodes": longhornnodes.New(),
			"orphan-scan":    orphanscan.New(),
			"predelete-hook": predeletehook.New(),
			"report":         reportLitter(),
			"restore":        restoreBackup(),
			"stuck":          findStuck(),
			"test":           testRules(),
			"uninstall":      uninstall(),
			"run":            runRules(),
			"serve":          serveRules(),
			"validate":       validateRules(),
		},
	}
}
