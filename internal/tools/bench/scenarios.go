package main

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"filippo.io/age"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

const (
	namespace = "bench"
	kiB       = 1024
)

type scenario struct {
	name, summary string
	run           func(context.Context, arena) error
}

func scenarios() []scenario {
	return []scenario{
		{"delete-3k", "delete 3,000 ConfigMaps of 2 KiB", deleting(3000, 3)},
		{"delete-30k", "delete 30,000 ConfigMaps of 2 KiB", deleting(30000, 1)},
		{"confirm", "delete 200 ConfigMaps and confirm that they are gone", confirming},
		{"scan", "scan 20,000 ConfigMaps of 8 KiB, none matching", scanning},
		{"scale", "scan 20,000 and then 200,000 ConfigMaps of 256 bytes, without and with a selector", scaling},
		{"backup", "delete 3,000 ConfigMaps of 2 KiB without a backup, with one and with an encrypted one, then 300 and 1,200 of 200 KiB with one", backingUp},
		{"restore", "restore 3,000 ConfigMaps of 2 KiB, then all of 375 and of 1,500 of 200 KiB, and one of those", restoring},
		{"throttled", "delete 3,000 ConfigMaps while none, 2% and 10% of the requests get a 429", throttled},
		{"kinds", "orphan-scan and the cascade guard in 1 and in 10 namespaces, with 300 CRDs and 50 ms of latency", manyKinds},
		{"large", "janitor and orphan-scan on 1,000 objects with 200 KB annotations, then large custom resources, then long dotted words", largeObjects},
		{"report", "orphan-scan --check all and kubesweep report, with 300 CRDs, 2,000 ConfigMaps and 400 finished Jobs in 40 namespaces, without and with proven orphans", reporting},
		{"tree", "--tree -o json of ownership chains of 2,000 and 4,000", deepTree},
		{"rules", "one rule against fifty, and fifty against 500 that mostly do not apply, over 20,000 ConfigMaps of 2 KiB, none matching", ruling},
		{"previews", "delete 200 Namespaces of 30 objects with the guard and a backup, among 100 CRDs", deletingPreviews},
		{"jobs", "job-reaper on 10,000 Jobs and their Pods, half expired", reaping},
		{"serve", "serve among 20,000 ConfigMaps and 100 CRDs, while ten objects come due each second", servingBusily},
		{"soak", "two replicas of serve among 20,000 ConfigMaps, with churn, three restarts of the API server and a change of leader", soaking},
		{"rewrite", "image-check rewrite and kubectl annotate --local on manifests of 5 and 20 MB, or on -manifest", rewriting},
		{"bystander", "another client's reads while 3,000 ConfigMaps are deleted", bystander},
	}
}

func janitor(flags ...string) contender {
	return append(contender{"janitor", "-n", namespace, "--resources", "configmaps"}, flags...)
}

func kubectl(flags ...string) contender {
	return append(contender{"kubectl", "-n", namespace, "delete", "configmaps", "--all"}, flags...)
}

func (a arena) bareLoop() contender { return contender{"bareloop", a.Kubeconfig, namespace} }

func (a arena) expired(n int) func(context.Context) error {
	return func(ctx context.Context) error {
		return a.configMaps(ctx, namespace, n, 2*kiB, map[string]string{"kubesweep.io/expires": "2020-01-01"})
	}
}

func (a arena) left(n int) func(context.Context) error {
	return func(ctx context.Context) error { return a.expect(ctx, "v1", "ConfigMap", namespace, n) }
}

func deleting(n, extraRounds int) func(context.Context, arena) error {
	return func(ctx context.Context, a arena) error {
		r := race{objects: n, extraRounds: extraRounds, before: a.expired(n), after: a.left(0), contenders: []contender{janitor(), a.bareLoop()}}
		if err := a.race(ctx, r); err != nil || n > 3000 {
			return err
		}
		// kubectl is slow, and far enough behind for a third of the rounds to tell.
		a.rounds, r.contenders[1] = max(a.rounds/3, 1), kubectl("--wait=false")
		return a.race(ctx, r)
	}
}

func confirming(ctx context.Context, a arena) error {
	return a.race(ctx, race{objects: 200, before: a.expired(200), after: a.left(0), contenders: []contender{janitor("--wait"), kubectl()}})
}

func scanning(ctx context.Context, a arena) error {
	const n = 20000
	if err := a.configMaps(ctx, namespace, n, 8*kiB, nil); err != nil {
		return err
	}
	if err := a.race(ctx, race{objects: n, extraRounds: 5, after: a.left(n), contenders: []contender{janitor(), a.bareLoop()}}); err != nil {
		return err
	}
	return a.race(ctx, race{objects: n, after: a.left(n), contenders: []contender{
		{"janitor", "-n", namespace}, kubectl("--dry-run=client"), {"orphan-scan", "-n", namespace, "--check", "configmaps", "--min-age", "0"},
	}})
}

func scaling(ctx context.Context, a arena) error {
	for _, n := range []int{20000, 200000} {
		place := fmt.Sprint("scale-", n)
		if err := a.configMaps(ctx, place, n, 256, map[string]string{"tier": "web"}); err != nil {
			return err
		}
		ours, bare := contender{"janitor", "-n", place, "--resources", "configmaps"}, contender{"barelist", a.Kubeconfig, place}
		selecting, onlyPages := slices.Concat(ours, contender{"-l", "tier=web"}), contender{"--gentle"}
		for _, r := range []race{
			{extraRounds: 4, contenders: []contender{ours, bare}},
			{extraRounds: 4, contenders: []contender{selecting, slices.Concat(bare, contender{"tier=web"})}},
			{contenders: []contender{ours, slices.Concat(ours, onlyPages), selecting, slices.Concat(selecting, onlyPages)}},
		} {
			r.objects, r.after = n, nothing
			if err := a.race(ctx, r); err != nil {
				return err
			}
		}
		if err := a.expect(ctx, "v1", "ConfigMap", place, n); err != nil {
			return err
		}
	}
	return nil
}

// nothing is the check after a contender whose exit code says it all.
func nothing(context.Context) error { return nil }

func backingUp(ctx context.Context, a arena) error {
	saving := janitor("--backup", filepath.Join(a.programs, "backups"))
	key, err := age.GenerateX25519Identity()
	if err != nil {
		return err
	}
	encrypting := slices.Concat(saving, contender{"--backup-recipient", key.Recipient().String()})
	if err := a.race(ctx, race{objects: 3000, before: a.expired(3000), after: a.left(0), contenders: []contender{janitor(), saving, encrypting}}); err != nil {
		return err
	}
	a.rounds = 1
	for _, n := range []int{300, 1200} {
		large := func(ctx context.Context) error {
			return a.configMaps(ctx, namespace, n, 200*kiB, map[string]string{"kubesweep.io/expires": "2020-01-01"})
		}
		if err := a.race(ctx, race{objects: n, before: large, after: a.left(0), contenders: []contender{saving}}); err != nil {
			return err
		}
	}
	return nil
}

// reaping runs without a garbage collector, so a Pod that is missing afterwards got a DELETE of its own.
func reaping(ctx context.Context, a arena) error {
	const n = 10000
	if err := a.namespace(ctx, namespace); err != nil {
		return err
	}
	err := inParallel(ctx, n, func(ctx context.Context, i int) error {
		age := time.Duration(i%2) * 48 * time.Hour
		job := testcluster.Job(namespace, fmt.Sprint("job-", i), batchv1.JobComplete, age)
		if err := testcluster.Create(ctx, a.client, job); err != nil {
			return err
		}
		return testcluster.Create(ctx, a.client, testcluster.PodOf(job, job.Name, corev1.PodSucceeded, age))
	})
	if err != nil {
		return err
	}
	a.rounds = 1 // setting up takes many times longer than the run
	return a.race(ctx, race{objects: 2 * n, contenders: []contender{{"job-reaper", "-n", namespace, "--delete-successful-after", "1d"}}, after: func(ctx context.Context) error {
		if err := a.expect(ctx, "batch/v1", "Job", namespace, n/2); err != nil {
			return err
		}
		return a.expect(ctx, "v1", "Pod", namespace, n)
	}})
}

func bystander(ctx context.Context, a arena) error {
	const n = 3000
	choices := []string{"--gentle", "--workers=8", "--workers=48", "--workers=64", "--workers=128"}
	rates, latencies := map[string][]float64{"idle": {0}}, map[string][]float64{}
	for range a.rounds {
		for _, flag := range choices {
			if err := a.expired(n)(ctx); err != nil {
				return err
			}
			idle, stop := context.WithTimeout(ctx, 2*time.Second)
			latencies["idle"] = append(latencies["idle"], a.readLatencies(idle)...)
			stop()
			reading, stop := context.WithCancel(ctx)
			seen := make(chan []float64)
			go func() { seen <- a.readLatencies(reading) }()
			run, err := a.measure(ctx, janitor(flag))
			stop()
			rates[flag], latencies[flag] = append(rates[flag], n/run.wall), append(latencies[flag], <-seen...)
			if err != nil {
				return err
			}
		}
	}
	fmt.Println("  SWEEP          OBJECTS/S  READ P50 MS  READ P99 MS")
	for _, flag := range append([]string{"idle"}, choices...) {
		fmt.Printf("  %-13s  %9.0f  %11.1f  %11.1f\n", flag, median(rates[flag]), median(latencies[flag]), quantile(latencies[flag], 0.99))
	}
	return nil
}

// readLatencies times one GET after another, in milliseconds, until the context ends.
func (a arena) readLatencies(ctx context.Context) (latencies []float64) {
	for ctx.Err() == nil {
		started := time.Now()
		if a.client.Get(ctx, client.ObjectKey{Name: namespace}, &corev1.Namespace{}) == nil {
			latencies = append(latencies, time.Since(started).Seconds()*1000)
		}
		time.Sleep(20 * time.Millisecond)
	}
	return latencies
}
