package testcluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

const defaultVersion = "1.34.3"

// Version is the Kubernetes version to run: $KUBE_VERSION, where a minor version that the project
// tests stands for its tested patch.
func Version() string {
	version := strings.TrimPrefix(cmp.Or(os.Getenv("KUBE_VERSION"), defaultVersion), "v")
	return cmp.Or(map[string]string{"1.25": "1.25.3", "1.29": "1.29.4", "1.31": "1.31.4", "1.34": defaultVersion}[version], version)
}

// CacheDir is where fetched programs are kept: $KUBESWEEP_CACHE, or else in the user's cache.
func CacheDir() (string, error) {
	if dir := os.Getenv("KUBESWEEP_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "kubesweep"), err
}

// Binaries returns the paths of etcd, kubectl, kubelet or kube-* programs, by name. Each comes from
// $KUBEBUILDER_ASSETS or else the cache, which is filled from conda-forge if micromamba is on the
// PATH, and failing that from the official downloads.
func Binaries(ctx context.Context, progress func(string), names ...string) (map[string]string, error) {
	cache, err := CacheDir()
	if err != nil {
		return nil, err
	}
	return finder{
		version: Version(), assets: os.Getenv("KUBEBUILDER_ASSETS"), cache: cache, progress: progress,
		sources: []source{{"conda-forge", fromConda}, {"the official downloads", officialDownloads().fetch}},
	}.find(ctx, names)
}

type finder struct {
	version, assets, cache string
	sources                []source
	progress               func(string)
}

// source fetches programs into the "bin" folder of an empty one.
type source struct {
	name  string
	fetch func(ctx context.Context, version string, names []string, into string) error
}

func (f finder) dir() string {
	return filepath.Join(f.cache, fmt.Sprintf("kubernetes-%s-%s-%s", f.version, runtime.GOOS, runtime.GOARCH))
}

func (f finder) look(names []string) (found map[string]string, missing []string) {
	found = map[string]string{}
	for _, name := range names {
		for _, dir := range []string{f.dir(), f.assets} { // the later one wins
			if path, err := filepath.Abs(filepath.Join(dir, name)); dir != "" && err == nil && isProgram(path) {
				found[name] = path
			}
		}
		if found[name] == "" {
			missing = append(missing, name)
		}
	}
	return found, missing
}

func isProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

func (f finder) find(ctx context.Context, names []string) (map[string]string, error) {
	if !regexp.MustCompile(`^1\.\d+\.\d+$`).MatchString(f.version) {
		return nil, fmt.Errorf("KUBE_VERSION is %q: give a full version such as %s", f.version, defaultVersion)
	}
	if found, missing := f.look(names); missing == nil {
		return found, nil
	}
	unlock, err := lock(f.cache)
	if err != nil {
		return nil, err
	}
	defer unlock()

	var failures []error
	found, missing := f.look(names) // another process may have held the lock to fetch them
	for _, source := range f.sources {
		if missing == nil || ctx.Err() != nil {
			break
		}
		if f.progress != nil {
			f.progress(fmt.Sprintf("Fetching Kubernetes %s from %s into %s", f.version, source.name, f.dir()))
		}
		if err := f.install(ctx, source, missing); err != nil {
			failures = append(failures, fmt.Errorf("  %s: %w", source.name, err))
		}
		found, missing = f.look(names)
	}
	if missing != nil {
		return nil, fmt.Errorf("cannot get %s for Kubernetes %s:\n%w\nPut micromamba on the PATH, or set KUBEBUILDER_ASSETS to a folder that holds them",
			strings.Join(missing, ", "), f.version, cmp.Or(ctx.Err(), errors.Join(failures...)))
	}
	return found, nil
}

// install moves each program into the cache only once it is whole, since readers take no lock.
func (f finder) install(ctx context.Context, source source, names []string) (err error) {
	staging := filepath.Join(f.cache, "staging") // one name under the lock, so that a killed fetch is cleared by the next
	if err := errors.Join(os.RemoveAll(staging), os.MkdirAll(f.dir(), 0o755)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(staging)) }()
	if err := source.fetch(ctx, f.version, names, staging); err != nil {
		return err
	}
	for _, name := range slices.Concat(names, []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl", "kubelet"}) {
		if fetched, cached := filepath.Join(staging, "bin", name), filepath.Join(f.dir(), name); isProgram(fetched) && !isProgram(cached) {
			err = errors.Join(err, os.Rename(fetched, cached))
		}
	}
	return err
}

func lock(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(dir, "lock"))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() { _ = file.Close() }, nil
}

func fromConda(ctx context.Context, version string, _ []string, into string) error {
	output, err := exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", into,
		"--override-channels", "--channel", "conda-forge", "kubernetes-server="+version, "kubernetes-client="+version, "etcd").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w %s", err, strings.TrimSpace(string(output)))
	}
	return nil
}
