package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubesweep/kubesweep/cleanup/job"
	"github.com/kubesweep/kubesweep/internal/yamltext"
)

// Input gives a command the required flag -f, --filename. The name - stands for standard input.
// With --print-manifest, the content is printed in a ConfigMap.
type Input struct {
	// Usage says what the file is, as in "the rules". If it is empty, there is no flag.
	Usage string
	// Many lets the flag repeat, and name a folder, whose .yaml, .yml and .json files are read.
	Many bool
	// Optional lets the flag be left out, for a command that has another way to be told.
	Optional bool
	// MaxBytes bounds all the files together: 1 MiB if zero.
	MaxBytes int64
	// Reduce, if set, gives what a printed ConfigMap holds in place of the files, which may have
	// secrets. It is called after Build.
	Reduce func() []File
}

// File is one file of an [Input].
type File struct {
	// Name is the path as it was given, or "standard input".
	Name string
	// Content has no byte order mark, and is in UTF-8 if it was saved as UTF-16.
	Content []byte
}

func (in Input) declare(flags *pflag.FlagSet, into *[]string) {
	if in.Usage == "" {
		return
	}
	usage := in.Usage + ": a `file`, or - for standard input"
	if in.Many {
		usage = in.Usage + ": a `file`, a folder, or - for standard input; repeats"
	}
	flags.StringArrayVarP(into, "filename", "f", nil, usage)
}

func (in Input) read(ctx context.Context, paths []string, stdin io.Reader) ([]File, error) {
	switch {
	case in.Usage == "", in.Optional && len(paths) == 0:
		return nil, nil
	case len(paths) == 0:
		return nil, Usagef("give %s: -f FILE, or -f - for standard input", in.Usage)
	case len(paths) > 1 && !in.Many:
		return nil, Usagef("give -f once")
	}
	return in.Read(ctx, "-f", paths, stdin)
}

// Read reads paths as -f does: for another flag, or to read them again. Its error is bad usage, and names the flag.
func (in Input) Read(ctx context.Context, flag string, paths []string, stdin io.Reader) ([]File, error) {
	return untilDone(ctx, flag, func() (files []File, err error) {
		if paths, err = in.expand(paths); err != nil {
			return nil, err
		}
		limit := cmp.Or(in.MaxBytes, 1<<20)
		left := limit
		for _, path := range paths {
			file, err := readFile(path, stdin, left+1)
			if err != nil {
				return nil, err
			}
			if left -= int64(len(file.Content)); left < 0 {
				return nil, fmt.Errorf("%s: the input is larger than %sB", file.Name, resource.NewQuantity(limit, resource.BinarySI))
			}
			files = append(files, file)
		}
		return files, nil
	})
}

// expand replaces each folder by its files. Like kubectl, it does not descend.
func (in Input) expand(paths []string) (files []string, _ error) {
	for _, path := range paths {
		if info, err := os.Stat(path); !in.Many || path == "-" || err != nil || !info.IsDir() {
			files = append(files, path)
			continue
		}
		entries, err := os.ReadDir(path)
		if err != nil {
			return nil, err
		}
		before := len(files)
		for _, entry := range entries {
			litter := strings.HasPrefix(entry.Name(), "._") || strings.HasPrefix(entry.Name(), ".#") // of macOS and Emacs
			if !entry.IsDir() && !litter && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(entry.Name()))) {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
		if len(files) == before {
			return nil, fmt.Errorf("%s has no .yaml, .yml or .json file", path)
		}
	}
	return files, nil
}

func readFile(path string, stdin io.Reader, most int64) (File, error) {
	name, source := "standard input", stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return File{}, err
		}
		defer func() { _ = file.Close() }()
		name, source = path, file
	} else if stdin == nil {
		return File{}, errors.New("there is no standard input")
	}
	content, err := io.ReadAll(io.LimitReader(yamltext.UTF8(source), most))
	return File{name, content}, err
}

// untilDone gives up on a read that blocks, as one of a pipe can. Its error is bad usage.
func untilDone[T any](ctx context.Context, what string, read func() (T, error)) (none T, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return none, Usagef("%s: %w", what, err)
		}
		return value, nil
	case <-ctx.Done():
		return none, Usagef("%s: the input did not end: %w", what, context.Cause(ctx))
	}
}

var notInKeys = regexp.MustCompile(`[^\w.-]+`)

// carry puts files into a Job, and points its arguments at them.
func carry(spec *job.Spec, files []File) {
	spec.Files = map[string][]byte{}
	for i, file := range files {
		name := notInKeys.ReplaceAllString(filepath.Base(file.Name), "-")
		name = fmt.Sprintf("%d-%.200s", i+1, name)
		spec.Files[name] = file.Content
		spec.Args = append(spec.Args, setting{name: "filename", value: job.FilesPath + "/" + name}.arg())
	}
}
