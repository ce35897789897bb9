package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/orphans"
)

// sameObjects are the flags that keep a suggested command to what the report looked at.
var sameObjects = []string{"namespace", "all-namespaces", "exclude-namespace", "selector", "label-selector"}

// advisor words what to do about each group.
type advisor struct {
	*reportCommand
	call     cli.Invocation
	findings []cleanup.Entry
}

func (r *reportCommand) sections(call cli.Invocation, findings []cleanup.Entry) []cli.Section {
	a := advisor{r, call, findings}
	reaper := []string{"job-reaper"}
	for _, what := range []string{"successful", "failed", "orphaned-pods", "evicted-pods", "failed-pods"} {
		reaper = append(reaper, "--delete-"+what+"-after="+r.period())
	}
	return []cli.Section{
		a.storage(),
		{ // ahead of the finished Jobs, among which is its evidence
			Name: groupCordons, Title: "Stranded cordons", Advice: "This lifts only the cordons that a finished upgrade left behind:",
			Commands: []string{call.Sibling([]string{"selector", "label-selector"}, "cordon-check", "--uncordon")},
		},
		a.saving(groupExpired, "Expired TTLs", "Their own labels or annotations say that they may go, with all that they own or hold.", call.Sibling(sameObjects, "janitor")),
		a.saving(groupFinished, "Finished Jobs and Pods", "Their logs go with them.", call.Sibling(sameObjects, reaper...)),
		a.saving(groupOrphans, "Proven orphans", "Something shows that each was left behind.", a.scan("--check=all", "--delete")),
		a.saving(groupHelm, "Old Helm revisions", "Each release keeps its newest two, so helm rollback can still go one step back.", a.scan("--check=helm", "--helm-history=2", "--delete")),
		a.reviewed(groupUnreferenced, "Unreferenced objects", "Nothing names them, but a script outside the cluster could.", a.scan("--check=all", "--min-grade=unreferenced")),
		{
			Name: groupStuck, Title: "Stuck deletions", Advice: "This only reads, and names each cause with its least harmful remedy:",
			Commands: []string{call.Sibling([]string{"namespace", "exclude-namespace"}, "stuck", "--min-age="+spell(r.stuckAfter()))},
		},
		{Name: groupDoubtful, Title: "Doubtful objects", Advice: a.adviceOnDoubts(groupDoubtful)},
		{Name: groupUnknown, Title: "Not judged", Advice: "Nothing deletes these until what the reason names is mended."},
	}
}

func (a advisor) has(group string, such func(cleanup.Entry) bool) bool {
	return slices.ContainsFunc(a.findings, func(entry cleanup.Entry) bool { return entry.Rule == group && such(entry) })
}

func (a advisor) scan(flags ...string) string {
	if a.trustNamespace {
		flags = append(flags, "--trust-namespace")
	}
	return a.call.Sibling(sameObjects, slices.Concat([]string{"orphan-scan", "--min-age=" + spell(a.minAge)}, flags)...)
}

// saving is the section of a command that deletes, which gets a backup.
func (a advisor) saving(group, title, advice, command string) cli.Section {
	command, advice = command+" --backup=kubesweep-backup", advice+" Delete them with a backup"
	if a.has(group, func(entry cleanup.Entry) bool { return slices.Contains([]string{"Secret", "Namespace"}, entry.Kind) }) {
		command, advice = command+" --backup-plain-secrets", advice+" (to encrypt its Secrets, replace the last flag by --backup-recipient KEY)"
	}
	return cli.Section{Name: group, Title: title, Advice: advice + ":", Commands: []string{command}}
}

// reviewed is the section of findings that a person must approve.
func (a advisor) reviewed(group, title, advice, scan string) cli.Section {
	plan := "kubesweep-" + group + ".json"
	section := a.saving(group, title, advice+" Save a plan first, and take out of it what must stay.", scan+" --plan="+plan+" --delete")
	section.Commands = slices.Insert(section.Commands, 0, scan+" -o json > "+plan)
	return section
}

func (a advisor) storage() cli.Section {
	const title = "Idle claims and volumes"
	flags, advice := []string{"--check=pvc", "--min-grade=unreferenced", "--include-bound-claims"}, "They hold data, which the backup keeps for 7 days."
	if a.has(groupStorage, func(entry cleanup.Entry) bool { return entry.Reader == orphans.ReaderOfData }) {
		flags[0], advice = "--check=pvc,pv", "They hold data. The backup keeps a claim's for 7 days; a volume's disk stays until you remove it."
		flags = append(flags, "--include-volumes")
	} else if !a.has(groupStorage, func(entry cleanup.Entry) bool { return entry.Grade != cleanup.Doubtful }) {
		return cli.Section{Name: groupStorage, Title: title, Advice: a.adviceOnDoubts(groupStorage)}
	}
	if a.has(groupStorage, func(entry cleanup.Entry) bool {
		return entry.Grade == cleanup.Doubtful && entry.Reader != orphans.ReaderOfData
	}) {
		advice += " The doubtful claims stay."
	}
	if a.trustNamespace {
		advice += " If you may not patch volumes, a claim stays unless you give up its data with --backup-volumes=false."
	}
	return a.reviewed(groupStorage, title, advice, a.scan(flags...))
}

func (a advisor) adviceOnDoubts(group string) string {
	advice := "Something may still use these, so no command deletes them. Ask their owners, and then use kubectl delete, or label them kubesweep.io/keep=true."
	if a.has(group, func(entry cleanup.Entry) bool { return entry.Reader == orphans.ReaderOutOfSight }) {
		advice += " If nothing outside the namespace uses them, run the report again with --trust-namespace."
	}
	return advice
}

// period is --min-age for where zero is refused, or means never.
func (r *reportCommand) period() string { return spell(max(r.minAge, time.Second)) }

func spell(period time.Duration) string {
	const day = 24 * time.Hour
	if period > 0 && period%day == 0 {
		return fmt.Sprintf("%dd", period/day)
	}
	return cli.Duration(&period).String()
}
