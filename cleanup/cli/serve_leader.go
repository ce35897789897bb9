package cli

import (
	"context"
	"crypto/rand"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// These are the times of Kubernetes' own controllers.
const leaseDuration, renewDeadline, retryPeriod = 15 * time.Second, 10 * time.Second, 2 * time.Second

func (s *server) chooseLeaseNamespace() {
	if flags := &s.flags.serving; flags.leaseNamespace == "" {
		flags.leaseNamespace, _, _ = s.flags.clientConfig(s.flags.contextNames()[0]).Namespace() // it has loaded before
	}
}

// whileLeading stands for election again after a lost Lease, since a restart would give the period's limit afresh.
func (s *server) whileLeading(ctx context.Context, act func(context.Context) error) error {
	flags := s.flags.serving
	if !flags.elect {
		return act(ctx)
	}
	config := rest.CopyConfig(s.config)
	config.QPS, config.Timeout = 0, renewDeadline/2
	client, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // the random part is enough
	lock := &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: flags.leaseNamespace, Name: flags.leaseName}, Client: client,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()[:8]},
	}
	for err == nil && ctx.Err() == nil {
		err = s.serveTerm(ctx, lock, act)
	}
	return err
}

// serveTerm gives the Lease back only after its last write.
func (s *server) serveTerm(ctx context.Context, lock resourcelock.Interface, act func(context.Context) error) error {
	log, terms := logr.FromContextOrDiscard(ctx), make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { terms <- term },
			OnStoppedLeading: func() {},
			OnNewLeader: func(leader string) {
				log.Info("the Lease has a holder", "lease", lock.Describe(), "holder", leader, "self", leader == lock.Identity())
				if leader != lock.Identity() {
					s.board.standBy()
				}
			},
		},
	})
	if err != nil {
		return err
	}
	electing, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { elector.Run(electing) })
	select {
	case <-ctx.Done():
	case term := <-terms:
		acting, cancel := context.WithCancel(term)
		unhook := context.AfterFunc(ctx, cancel)
		err = act(acting)
		unhook()
		cancel()
	}
	stop()
	running.Wait()
	if ctx.Err() != nil && elector.IsLeader() {
		release(ctx, lock)
	}
	return err
}

// release spares the other replica the wait. The elector's own would, after a failed renewal, come
// before the end of the term, and so let the writes go on while it tries.
func release(ctx context.Context, lock resourcelock.Interface) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retryPeriod)
	defer cancel()
	if record, _, err := lock.Get(ctx); err == nil && record.HolderIdentity == lock.Identity() {
		record.HolderIdentity, record.LeaseDurationSeconds = "", 1
		_ = lock.Update(ctx, *record) // otherwise it runs out
	}
}
