package backup

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/internal/workers"
	"github.com/kubesweep/kubesweep/internal/phrase"
	"github.com/kubesweep/kubesweep/internal/yamltext"
)

// entry is a record's header and place. Contents stay on disk, so that memory does not follow their size.
type entry struct {
	header
	run, file  string
	line       int
	encryption encryption
	// crc tells whether the line is still the one whose checksum held.
	crc uint32
}

// folder is the backup files of one Store.
type folder struct {
	fs.FS
	// runs has the files of each run.
	runs map[string][]string
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", cleanup.ErrInvalid, fmt.Errorf(format, args...))
}

// openFolder takes only the named file, if there is one, which may have any name.
func openFolder(from fs.FS, only string) (folder, error) {
	if from == nil {
		return folder{}, invalid("there is no backup to read")
	}
	f := folder{from, map[string][]string{}}
	if only != "" {
		f.runs[cmp.Or(runOf(only), only)] = []string{only}
		return f, nil
	}
	files, err := fs.ReadDir(from, ".")
	if err != nil {
		return f, invalid("%w", err)
	}
	for _, file := range files {
		if run := runOf(file.Name()); run != "" {
			f.runs[run] = append(f.runs[run], file.Name())
		}
	}
	return f, nil
}

func (f folder) runNames() []string { return slices.Sorted(maps.Keys(f.runs)) }

// listRuns starts with the latest.
func (f folder) listRuns() string {
	const named = 20
	names := f.runNames()
	slices.Reverse(names)
	return phrase.Sample(names[:min(len(names), named)], len(names))
}

// read returns the entries of a run, of [LatestRun] or of [AllRuns], oldest first, and what is damaged.
func (f folder) read(run string) (entries []*entry, errs []error) {
	switch {
	case run == LatestRun:
		return f.readLatest()
	case run == AllRuns:
		for _, run := range f.runNames() {
			found, damage := f.readRun(run)
			entries, errs = append(entries, found...), append(errs, damage...)
		}
		slices.SortStableFunc(entries, byTime)
		return entries, errs
	case f.runs[run] == nil:
		return nil, []error{invalid("there is no run %q, but %s", run, f.listRuns())}
	}
	return f.readRun(run)
}

func byTime(a, b *entry) int { return a.Time.Compare(b.Time) }

// readLatest passes over the runs that changed nothing. Names tell only the second in which one began.
func (f folder) readLatest() (latest []*entry, errs []error) {
	var second time.Time
	for _, run := range slices.Backward(f.runNames()) {
		if beginOf(run).Before(second) {
			break
		}
		entries, damage := f.readRun(run)
		if len(damage) == 0 && !slices.ContainsFunc(entries, func(e *entry) bool { return e.Action != Cascaded }) {
			continue
		}
		if second.IsZero() || (len(entries) > 0 && len(latest) > 0 && byTime(entries[0], latest[0]) > 0) {
			second, latest, errs = beginOf(run), entries, damage
		}
	}
	return latest, errs
}

// readRun leaves out the writes that were not made after all, with their dependants.
func (f folder) readRun(run string) (entries []*entry, errs []error) {
	for _, name := range f.runs[run] {
		found, damage := f.readFile(run, name)
		entries, errs = append(entries, found...), append(errs, damage...)
	}
	slices.SortStableFunc(entries, byTime)
	writes := map[types.UID][]*entry{}
	for _, e := range entries {
		if e.Action == cancelled {
			writes[e.UID] = append([]*entry{}, writes[e.UID][:max(0, len(writes[e.UID])-1)]...)
		} else if e.Action != Cascaded {
			writes[e.UID] = append(writes[e.UID], e)
		}
	}
	return slices.DeleteFunc(entries, func(e *entry) bool {
		if e.Action == Cascaded {
			return writes[e.Cause] != nil && len(writes[e.Cause]) == 0
		}
		return !slices.Contains(writes[e.UID], e)
	}), errs
}

// readFile has an error for each of its first lines that are no records.
func (f folder) readFile(run, name string) (entries []*entry, errs []error) {
	const maxErrors = 100
	var origin cleanup.Origin
	damaged := 0
	err := f.scan(name, func(number int, text []byte) bool {
		if h, how, err := decodeHeader(text); err == nil {
			if h.Origin != origin {
				origin = h.Origin
			}
			h.Origin = origin // they share its strings
			entries = append(entries, &entry{h, run, name, number, how, crc32.ChecksumIEEE(text)})
		} else if damaged++; damaged <= maxErrors {
			errs = append(errs, fmt.Errorf("%s, line %d: %w", name, number, err))
		}
		return true
	})
	if damaged > maxErrors {
		errs = append(errs, fmt.Errorf("%s: %d more lines are damaged", name, damaged-maxErrors))
	}
	if err != nil {
		errs = append(errs, err)
	}
	return entries, errs
}

// scan visits the lines that are not blank, while visit returns true.
func (f folder) scan(name string, visit func(number int, text []byte) bool) error {
	file, err := f.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it was only read
	lines, number := bufio.NewScanner(yamltext.UTF8(file)), 0
	for lines.Buffer(make([]byte, 1<<20), maxLine); lines.Scan(); {
		number++
		if text := bytes.TrimSpace(lines.Bytes()); len(text) > 0 && !visit(number, text) {
			return nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("%s: line %d is longer than %d MiB, and the rest was not read", name, number+1, maxLine>>20)
	} else if lines.Err() != nil {
		return fmt.Errorf("%s: %w", name, lines.Err())
	}
	return nil
}

// parallel is how many objects are worked on at once, unless they are large.
const parallel = 32

// eachContent reads some entries again, and calls work concurrently with each one's content or why there is none.
func (f folder) eachContent(entries []*entry, keys *keyring, work func(*entry, content, error)) {
	const bytesAtOnce = 2 << 20
	type job struct {
		*entry
		text []byte
		err  error
	}
	room := semaphore.NewWeighted(bytesAtOnce)
	weight := func(j job) int64 { return min(int64(len(j.text)), bytesAtOnce) }
	byFile := map[string]map[int]*entry{}
	for _, e := range entries {
		if byFile[e.file] == nil {
			byFile[e.file] = map[int]*entry{}
		}
		byFile[e.file][e.line] = e
	}
	jobs := func(yield func(job) bool) { // its workers never stop it
		for name, wanted := range byFile {
			err := f.scan(name, func(number int, text []byte) bool {
				if e := wanted[number]; e != nil {
					delete(wanted, number)
					_ = room.Acquire(context.Background(), weight(job{text: text})) // it fails only with its context
					yield(job{entry: e, text: bytes.Clone(text)})
				}
				return len(wanted) > 0
			})
			for _, e := range wanted {
				yield(job{entry: e, err: err})
			}
		}
	}
	workers.ForEach(parallel, jobs, func(j job) {
		defer room.Release(weight(j))
		var c content
		if j.text != nil && crc32.ChecksumIEEE(j.text) == j.crc {
			c, j.err = decodeContent(j.text, j.header, keys)
		} else {
			j.err = cmp.Or(j.err, errors.New(j.file+" has changed"))
		}
		work(j.entry, c, j.err)
	})
}
