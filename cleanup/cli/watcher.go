package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/kubesweep/kubesweep/cleanup"
)

const (
	progressAfter = time.Second
	progressEvery = 200 * time.Millisecond
	eraseLine     = "\r\x1b[K"
)

// watcher is the observer behind -v, the progress line and Program.ListKept.
type watcher struct {
	stderr            io.Writer
	verbose, listKept bool
	kept              []cleanup.Entry

	mu          sync.Mutex
	counts      map[cleanup.Outcome]int
	terminating map[cleanup.Ref]bool
	whyKept     keptReasons
}

func (w *watcher) Observe(_ context.Context, seen cleanup.Observation) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.counts == nil {
		w.counts, w.terminating = map[cleanup.Outcome]int{}, map[cleanup.Ref]bool{}
	}
	w.counts[seen.Outcome]++
	if w.terminating[seen.Ref] {
		w.counts[cleanup.Terminating]--
		delete(w.terminating, seen.Ref)
	}
	if seen.Outcome == cleanup.Terminating {
		w.terminating[seen.Ref] = true
	}
	if w.listKept && seen.Outcome == cleanup.Kept {
		w.kept = append(w.kept, seen.Entry)
	} else if seen.Outcome == cleanup.Kept {
		w.whyKept.add(seen.Verdict)
	}
	if w.verbose {
		fmt.Fprintf(w.stderr, "%s %s: %s\n", seen.Outcome, Escape(strings.TrimSpace(seen.Cluster+" "+seen.String())), Escape(seen.Reason))
	}
}

// addKept lists the kept objects that have no entry yet.
func (w *watcher) addKept(report *cleanup.Report) {
	slices.SortFunc(w.kept, func(a, b cleanup.Entry) int { return strings.Compare(a.String(), b.String()) })
	for _, kept := range w.kept {
		if !slices.ContainsFunc(report.Entries, func(e cleanup.Entry) bool { return e.Ref == kept.Ref && e.Cluster == kept.Cluster }) {
			report.Entries = append(report.Entries, kept)
		}
	}
}

func (*watcher) Finish(context.Context, *cleanup.Report) {}

// showProgress keeps one line up to date on a terminal, once a run has taken a while. Its result
// takes the line away.
func (w *watcher) showProgress() (stop func()) {
	if w.verbose || !isTerminal(w.stderr) {
		return func() {}
	}
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		started, erase := time.Now(), ""
		for next := progressAfter; ; next = progressEvery {
			select {
			case <-done:
				fmt.Fprint(w.stderr, erase)
				return
			case <-time.After(next):
				w.mu.Lock()
				fmt.Fprintf(w.stderr, "%s%s  %s", eraseLine, time.Since(started).Round(time.Second), summarize(w.counts))
				w.mu.Unlock()
				erase = eraseLine
			}
		}
	})
	return func() { close(done); drawing.Wait() }
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(file.Fd()))
}
