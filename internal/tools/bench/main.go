// Command bench races the example programs against a bare client-go loop and kubectl, on a real
// API server. Each contender is a process, timed from start to exit; they take turns, and the
// medians are printed. Run it with "make bench".
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"regexp"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// settings are the same for every scenario.
type settings struct {
	rounds int
	soak   time.Duration
	// programs and profiles are folders. Without the second, no profiles are taken.
	programs, profiles string
}

func main() {
	var s settings
	only := flag.String("only", "", "run the scenarios whose names match this pattern")
	flag.IntVar(&s.rounds, "rounds", 3, "how often each contender runs")
	flag.StringVar(&s.profiles, "profiles", "", "run ours once more after each race, and save the servers' CPU profiles in this `folder`")
	flag.DurationVar(&s.soak, "soak", 4*time.Minute, "how long the scenario soak lasts")
	flag.Parse()
	log.SetLogger(logr.Discard())
	if err := run(*only, s); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(only string, s settings) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	pattern, err := regexp.Compile(only)
	if err != nil {
		return err
	}
	if s.rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	if s.programs, err = os.MkdirTemp("", "kubesweep-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.programs)) }()
	if err := build(ctx, s.programs); err != nil {
		return err
	}

	ran := false
	for _, scenario := range scenarios() {
		if pattern.MatchString(scenario.name) {
			fmt.Printf("\n%s: %s (Kubernetes %s)\n", scenario.name, scenario.summary, testcluster.Version())
			if err := inArena(ctx, s, scenario.run); err != nil {
				return fmt.Errorf("%s: %w", scenario.name, err)
			}
			ran = true
		}
	}
	if !ran {
		return fmt.Errorf("no scenario matches %q", only)
	}
	return nil
}

// build makes static programs, as they are in the images.
func build(ctx context.Context, into string) error {
	command := exec.CommandContext(ctx, "go", "build", "-trimpath", "-o", into+"/",
		"./examples/janitor", "./examples/kubesweep", "./examples/job-reaper", "./examples/orphan-scan",
		"./internal/tools/bench/bareloop", "./internal/tools/bench/barelist", "./internal/tools/bench/measure")
	command.Env, command.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if err := command.Run(); err != nil {
		return err
	}
	binaries, err := testcluster.Binaries(ctx, nil, "kubectl")
	if err != nil {
		return err
	}
	return os.Symlink(binaries["kubectl"], into+"/kubectl")
}
