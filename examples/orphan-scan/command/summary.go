package command

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli"
	"github.com/kubesweep/kubesweep/orphans"
)

func (s *settings) print(_ context.Context, call cli.Invocation, report *cleanup.Report) error {
	if call.Details = true; call.Structured {
		return call.Print(report)
	}
	return errors.Join(call.Print(report), s.summarize(call, report))
}

// summarize says what was or would be freed, and which flags would settle some doubts.
func (s *settings) summarize(call cli.Invocation, report *cleanup.Report) error {
	var idle int64
	counts, storage, hints := map[string]int{}, map[string]int64{}, map[string]bool{}
	for _, entry := range report.Entries {
		switch outcome := entry.Outcome; {
		case outcome == cleanup.Deleted, outcome == cleanup.Terminating, outcome == cleanup.Planned && report.DryRun:
			counts[entry.Kind]++
			storage[entry.Kind] += entry.Bytes
		case outcome == cleanup.Kept && (entry.Grade == cleanup.Unreferenced || entry.Grade == cleanup.Proven):
			idle += entry.Bytes
			if entry.Grade == cleanup.Unreferenced && s.scan.MinGrade == cleanup.Proven {
				hints["--min-grade unreferenced lets unreferenced objects match, although a program may read them."] = true
			}
		case hintsByReader[entry.Reader] != "":
			hints[hintsByReader[entry.Reader]] = true
		}
	}
	if idle > 0 && !s.scan.IncludeBoundClaims {
		hints["--include-bound-claims lets unused claims match, although they hold data: "+cli.Size(idle)+" of storage."] = true
	}
	lines := slices.Sorted(maps.Keys(hints))
	if len(counts) > 0 {
		lines = slices.Insert(lines, 0, describeFreed(counts, storage, report.DryRun))
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(call.Out, cli.Escape(line)); err != nil {
			return err
		}
	}
	return nil
}

var hintsByReader = map[string]string{
	orphans.ReaderOfData:     "--include-volumes lets volumes match, although they hold data.",
	orphans.ReaderOfHistory:  "--helm-history N lets all but the newest N revisions of a release match.",
	orphans.ReaderOutOfSight: "--trust-namespace lets objects match if nothing that you may list in their namespace uses them.",
}

func describeFreed(counts map[string]int, storage map[string]int64, dryRun bool) string {
	var kinds []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		kinds = append(kinds, fmt.Sprint(kind, " ", counts[kind]))
	}
	text := "Freed: "
	if dryRun {
		text = "Would free: "
	}
	text += strings.Join(kinds, ", ")
	if claimed := storage["PersistentVolumeClaim"]; claimed > 0 {
		text += "; " + cli.Size(claimed) + " of storage in claims"
	}
	if released := storage["PersistentVolume"]; released > 0 {
		text += "; " + cli.Size(released) + " of storage in volumes, whose disks you must remove yourself"
	}
	return text
}
