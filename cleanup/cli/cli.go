// Package cli turns a task into a program for a CronJob or a Helm hook.
//
// # Programs
//
// A [Program] adds the flags that all kubesweep programs share, connects, runs, and prints the
// report. [Commands] groups several under one name, and a [Tool] is a command that runs no pipeline.
//
// # Exit codes
//
//   - 0: every verdict was carried out. Protected and undecided objects are warnings, unless --strict.
//   - 1: a read or write failed, a resource is not served, a wait ran out, or a check found an obstacle.
//   - 2: bad usage or a refusal. Nothing was written.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"reflect"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/kubesweep/kubesweep/cleanup"
)

const (
	exitOK = iota
	exitFailure
	exitUsage
)

// Command is a [Program], a [Tool] or [Commands].
type Command interface {
	// Run takes the arguments after the command's name, and returns the exit code.
	Run(ctx context.Context, args []string, streams Streams) int
}

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// Main runs a command on the process's arguments and exits. The first SIGTERM or SIGINT stops new
// writes and lets the report so far be printed; a second one ends the process. In a file named
// kubectl-NAME, the command calls itself "kubectl NAME".
func Main(command Command) {
	// client-go would repeat, in its own format, errors that the report already has.
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	context.AfterFunc(ctx, stop)
	streams := Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}
	ctx, args := asPlugin(ctx, os.Args)
	os.Exit(finishJob(ctx, streams, command.Run(ctx, args, streams)))
}

// Usagef formats an error that ends the command with exit code 2.
func Usagef(format string, args ...any) error {
	err := fmt.Errorf(format, args...)
	if format == "%w" { // errors that were joined stay apart
		err = cmp.Or(errors.Unwrap(err), err)
	}
	return usageError{err}
}

type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// exit prints each of the errors that are joined in one on a line of its own, and returns their exit code.
func exit(streams Streams, name string, err error) int {
	if err == nil || errors.Is(err, errHelp) {
		return exitOK
	}
	for _, part := range partsOf(err) {
		lines := []string{part.Error()}
		// Only these errors have lines that are ours; in any other they may come from the cluster.
		if namesRights(part) {
			lines = strings.Split(strings.TrimSuffix(part.Error(), "\n"), "\n")
		}
		fmt.Fprint(streams.Err, name, ": ")
		for _, line := range lines {
			fmt.Fprintln(streams.Err, Escape(line))
		}
	}
	return exitCode(err)
}

func exitCode(err error) int {
	switch _, usage := errors.AsType[usageError](err); {
	case usage || errors.Is(err, cleanup.ErrInvalid) || errors.Is(err, cleanup.ErrRefused):
		return exitUsage
	case err != nil:
		return exitFailure
	}
	return exitOK
}

// joinType is what errors.Join returns. Other errors with several causes are one sentence.
var joinType = reflect.TypeOf(errors.Join(errHelp, errHelp))

func partsOf(err error) (parts []error) {
	switch err := err.(type) { //nolint:errorlint // only the outermost layer is taken apart
	case usageError:
		for _, part := range partsOf(err.error) {
			parts = append(parts, usageError{part})
		}
	case interface{ Unwrap() []error }:
		if reflect.TypeOf(err) == joinType {
			for _, joined := range err.Unwrap() {
				parts = append(parts, partsOf(joined)...)
			}
		}
	}
	if parts == nil {
		return []error{err}
	}
	return parts
}
