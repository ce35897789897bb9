package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/metrics"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// reloadEvery is how often the files are read. A change counts once two reads agree, since a file that
// is half written can be valid, and match more than was meant.
const reloadEvery = 2 * time.Second

// server is a Program that keeps running.
type server struct {
	Program
	name     string
	flags    *commonFlags
	config   *rest.Config
	cluster  *cleanup.Cluster
	schedule cleanup.Schedule
	board    *board
	// lacking are the rules' permissions, while some of them are missing.
	lacking atomic.Pointer[cleanup.Permissions]

	collector        *metrics.Collector
	leader, reloaded prometheus.Gauge
}

func (p Program) serve(ctx context.Context, name string, flags *commonFlags, stderr io.Writer) error {
	options := &slog.HandlerOptions{}
	if flags.verbose {
		options.Level = slog.Level(-1)
	}
	ctx = logr.NewContext(ctx, logr.FromSlogHandler(slog.NewJSONHandler(stderr, options)))
	s := &server{Program: p, name: name, flags: flags, collector: metrics.New()}
	s.board, s.collector.DryRuns = &board{flags: flags, logged: map[string]bool{}}, flags.dryRun != dryRunOff
	registry := s.register()

	to := p.connect(ctx, flags, flags.contextNames()[0], &sync.Mutex{})
	if ctx.Err() != nil || to.err != nil {
		return ignoreIfStopped(ctx, to.err)
	}
	s.config, s.cluster = to.config, to.cluster
	for _, warning := range to.warnings {
		logr.FromContextOrDiscard(ctx).Info("warning", "reason", warning)
	}
	s.chooseLeaseNamespace()
	if err := s.load(ctx, flags.files); err != nil {
		return ignoreIfStopped(ctx, err)
	}
	stopListening, err := s.listen(ctx, registry)
	if err != nil {
		return err
	}
	defer stopListening()

	ctx, stop := context.WithCancel(ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer stop()
	following.Go(func() { s.followFiles(ctx) })
	following.Go(func() { s.awaitPermissions(ctx) })
	return s.whileLeading(ctx, s.watch)
}

// ignoreIfStopped lets SIGTERM end a server with exit code 0, also while it starts.
func ignoreIfStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil //nolint:nilerr // being stopped is how a server ends
	}
	return err
}

func (s *server) watch(ctx context.Context) error {
	s.leader.Set(1)
	defer s.leader.Set(0)
	defer s.board.endBackup(ctx, time.Time{})
	return cleanup.Watch{
		Schedule: &s.schedule, Cluster: s.cluster, Every: s.flags.serving.every, Timeout: s.flags.timeout.Duration, DryRun: s.flags.dryRun == dryRunClient,
	}.Start(ctx)
}

// load puts the files to work, unless they have a mistake.
func (s *server) load(ctx context.Context, files []File) error {
	options := s.flags.options(s.name, s.ClusterWide)
	options.Files = files
	group, err := s.buildGroup(options, s.flags, s.board)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.flags.timeout.Duration)
	defer cancel()
	if s.Check != nil {
		if err := s.Check(ctx, s.config, s.cluster); err != nil {
			return err
		}
	}
	s.reviewPermissions(ctx, group)
	group, removed := s.board.follow(group)
	group = s.collector.ByRule(group)
	for i, rule := range group.Rules {
		if s.flags.strict {
			group.Rules[i].Pipeline.Observers = []cleanup.Observer{strict(rule.Pipeline.Observers)}
		}
	}
	if err := s.schedule.Set(group); err != nil {
		return err
	}
	for _, rule := range removed {
		s.collector.Forget(rule)
	}
	s.reloaded.Set(1)
	logr.FromContextOrDiscard(ctx).Info("the rules are loaded", "rules", len(group.Rules))
	return nil
}

func (p Program) buildGroup(options Options, flags *commonFlags, observer cleanup.Observer) (cleanup.Group, error) {
	task, err := p.Build(options)
	if err != nil {
		return cleanup.Group{}, usageError{err}
	}
	if task, err = flags.apply(task, p, observer); err != nil {
		return cleanup.Group{}, err
	}
	group, isGroup := task.(cleanup.Group)
	if !isGroup {
		return group, fmt.Errorf("the program built a %T, and only a cleanup.Group can be served", task)
	}
	return group, nil
}

// reviewPermissions only tells: the rules that have their rights still work.
func (s *server) reviewPermissions(ctx context.Context, group cleanup.Group) {
	permissions, err := s.flags.serving.permissions(group, s.flags.dryRun == dryRunClient)
	if err == nil {
		err = permissions.Review(ctx, s.cluster)
	}
	s.lacking.Store(nil)
	if _, lacks := errors.AsType[*cleanup.PermissionError](err); lacks {
		s.lacking.Store(&permissions)
		logr.FromContextOrDiscard(ctx).Error(err, "permissions are missing")
	} else if err != nil && ctx.Err() == nil {
		logr.FromContextOrDiscard(ctx).Info("the permissions were not checked", "reason", err.Error())
	}
}

// awaitPermissions ends the alert once the roles are mended.
func (s *server) awaitPermissions(ctx context.Context) {
	for kubeapi.Sleep(ctx, min(s.flags.serving.every, time.Minute)) {
		if lacking := s.lacking.Load(); lacking != nil && lacking.Review(ctx, s.cluster) == nil && s.lacking.CompareAndSwap(lacking, nil) {
			logr.FromContextOrDiscard(ctx).Info("no permission is missing now")
		}
	}
}

// followFiles leaves the last good rules at work while the files are broken.
func (s *server) followFiles(ctx context.Context) {
	if len(s.flags.filenames) == 0 || slices.Contains(s.flags.filenames, "-") {
		return
	}
	same := func(a, b []File) bool {
		return slices.EqualFunc(a, b, func(a, b File) bool { return a.Name == b.Name && bytes.Equal(a.Content, b.Content) })
	}
	working, last, told := s.flags.files, s.flags.files, ""
	for kubeapi.Sleep(ctx, reloadEvery) {
		files, err := s.Input.Read(ctx, "-f", s.flags.filenames, nil)
		settled := same(files, last)
		switch last = files; {
		case !settled:
			continue
		case err == nil && same(files, working):
			s.reloaded.Set(1)
		case err == nil: // tried again and again, since the mistake may be the cluster's
			if err = s.load(ctx, files); err == nil {
				working = files
			}
		}
		if s.board.noteBrokenFiles(err); err == nil || ctx.Err() != nil {
			told = ""
		} else if s.reloaded.Set(0); err.Error() != told {
			told = err.Error()
			logr.FromContextOrDiscard(ctx).Error(err, "the changed rules are not used, and the last good ones go on")
		}
	}
}
