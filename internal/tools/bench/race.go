package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"text/tabwriter"

	"golang.org/x/sync/errgroup"
)

// contender is a program's name and its arguments.
type contender []string

// result is one run. All but the megabytes are seconds.
type result struct {
	wall, cpu, megabytes  float64
	apiServerCPU, etcdCPU float64
}

func (a arena) measure(ctx context.Context, c contender) (r result, err error) {
	apiServerBefore, etcdBefore, err := a.servers.cpuSeconds(ctx)
	if err != nil {
		return r, err
	}
	command := exec.CommandContext(ctx, filepath.Join(a.programs, "measure"), slices.Concat([]string{filepath.Join(a.programs, c[0])}, c[1:])...)
	command.Env = append(os.Environ(), "KUBECONFIG="+a.Kubeconfig, "KUBECACHEDIR="+filepath.Join(a.programs, "cache"))
	command.Stderr = os.Stderr
	output, err := command.Output()
	if err == nil {
		_, err = fmt.Sscan(string(output), &r.wall, &r.cpu, &r.megabytes)
	}
	if err != nil {
		return r, fmt.Errorf("%s: %w", c[0], err)
	}
	apiServer, etcd, err := a.servers.cpuSeconds(ctx)
	r.megabytes, r.apiServerCPU, r.etcdCPU = r.megabytes/1e6, apiServer-apiServerBefore, etcd-etcdBefore
	return r, err
}

// race is one comparison. The first contender is ours.
type race struct {
	objects       int
	contenders    []contender
	before, after func(context.Context) error
	// extraRounds multiplies the rounds of a race that is over too quickly to time well.
	extraRounds int
}

func (a arena) prepare(ctx context.Context, r race) error {
	if r.before != nil {
		if err := r.before(ctx); err != nil {
			return err
		}
	}
	return a.servers.settle(ctx)
}

func (a arena) race(ctx context.Context, r race) error {
	runs := make([][]result, len(r.contenders))
	for round := range a.rounds * max(r.extraRounds, 1) {
		for turn := range r.contenders {
			i := (turn + round) % len(r.contenders) // nobody always goes first
			if err := a.prepare(ctx, r); err != nil {
				return err
			}
			run, err := a.measure(ctx, r.contenders[i])
			if err == nil {
				err = r.after(ctx)
			}
			if err != nil {
				return err
			}
			runs[i] = append(runs[i], run)
		}
	}
	if err := r.print(runs); err != nil || a.profiles == "" {
		return err
	}
	return a.profile(ctx, r, runs[0][0].wall)
}

// profile has a run of its own, since profiling slows the servers down.
func (a arena) profile(ctx context.Context, r race, seconds float64) error {
	if err := a.prepare(ctx, r); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		_, err := a.measure(ctx, r.contenders[0])
		return err
	})
	for _, server := range []server{a.servers.apiServer, a.servers.etcd} {
		file := filepath.Join(a.profiles, fmt.Sprintf("%s-%d-%s.pprof", r.contenders[0][0], r.objects, server.name))
		group.Go(func() error { return server.saveProfile(ctx, file, seconds) })
	}
	return group.Wait()
}

func (r race) print(runs [][]result) error {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  PROGRAM\tRUNS\tSECONDS\tOBJECTS/S\tPEAK MB\tITS CPU\tAPI SERVER CPU\tETCD CPU\tOUR SPEED (RANGE)\tOVER ALL ROUNDS")
	for i, c := range r.contenders {
		var wall, megabytes, cpu, apiServerCPU, etcdCPU, ratios []float64
		for round, run := range runs[i] {
			wall, megabytes, cpu = append(wall, run.wall), append(megabytes, run.megabytes), append(cpu, run.cpu)
			apiServerCPU, etcdCPU = append(apiServerCPU, run.apiServerCPU), append(etcdCPU, run.etcdCPU)
			ratios = append(ratios, run.wall/runs[0][round].wall)
		}
		fmt.Fprintf(table, "  %s\t%d\t%.3f\t%.0f\t%.1f\t%.2f\t%.2f\t%.2f\t%.2fx (%.2f-%.2f)\t%.2fx\n",
			c[0], len(wall), median(wall), float64(r.objects)/median(wall), median(megabytes),
			median(cpu), median(apiServerCPU), median(etcdCPU), median(ratios), slices.Min(ratios), slices.Max(ratios), totalTime(runs[i])/totalTime(runs[0]))
	}
	return table.Flush()
}

// totalTime shares out a cost that falls on only some runs, as the API server's garbage collection does after huge lists.
func totalTime(runs []result) (seconds float64) {
	for _, run := range runs {
		seconds += run.wall
	}
	return seconds
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}
