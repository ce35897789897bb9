package backup

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"
)

// Store keeps backup files. Their names have no folders, and nothing from a cluster.
type Store interface {
	fs.FS
	// Create makes a new file, and fails if there is one of that name.
	Create(name string) (File, error)
	Remove(name string) error
}

// File is being written. What was written before a successful Sync must survive a crash.
type File interface {
	io.WriteCloser
	Sync() error
}

// Dir is a [Store] in a folder, which is created when first needed. Only their owner can read the files.
type Dir string

// Open implements [fs.FS].
func (d Dir) Open(name string) (fs.File, error) { return os.DirFS(string(d)).Open(name) }

// Create implements [Store].
func (d Dir) Create(name string) (File, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(string(d), name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syncFolder(string(d)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	_ = syncFolder(filepath.Dir(filepath.Clean(string(d)))) // if it cannot be read, the folder is hardly new
	return file, nil
}

func syncFolder(path string) error {
	if runtime.GOOS == "windows" { // it cannot sync a folder, and does not need to
		return nil
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// Remove implements [Store].
func (d Dir) Remove(name string) error { return os.Remove(filepath.Join(string(d), name)) }

const runTimeLayout = "20060102T150405Z"

var fileName = regexp.MustCompile(`^(\d{8}T\d{6}Z-[a-z0-9]+)(\.\d+)?\.jsonl$`)

// runOf is empty for a file that is no backup's.
func runOf(file string) string {
	if parts := fileName.FindStringSubmatch(file); parts != nil {
		return parts[1]
	}
	return ""
}

// beginOf is the second in which a run began.
func beginOf(run string) time.Time {
	text, _, _ := strings.Cut(run, "-")
	began, _ := time.Parse(runTimeLayout, text) // one that is no time sorts first
	return began
}

func beganBefore(run string, limit time.Time) bool {
	return run != "" && beginOf(run).Before(limit.Truncate(time.Second))
}

// Expire removes the files of the runs that began before a time, and no others.
func Expire(store Store, before time.Time) error {
	files, err := fs.ReadDir(store, ".")
	for _, file := range files {
		if beganBefore(runOf(file.Name()), before) {
			err = errors.Join(err, ignoreAbsent(store.Remove(file.Name())))
		}
	}
	return ignoreAbsent(err)
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
