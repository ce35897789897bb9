package backup

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"time"
)

// journal is one run's files. Workers append in turn, and share their syncs.
type journal struct {
	mu          sync.Mutex
	run         string
	parts       int
	part        *part
	lastFailure error
}

// part is one file. After a failure nothing more goes into it, so a cut line is always its last.
type part struct {
	file File
	// The journal's lock guards these. pending has whole lines, which share a write as they do a sync.
	appended int
	pending  []byte

	syncing sync.Mutex
	synced  int
}

// position is where a record ends.
type position struct {
	part    *part
	records int
}

func (j *journal) append(store Store, data []byte) (position, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.run == "" {
		j.run = time.Now().UTC().Format(runTimeLayout) + "-" + strings.ToLower(rand.Text()[:8])
	}
	if j.part == nil {
		name := j.run + ".jsonl"
		if j.parts > 0 {
			name = fmt.Sprint(j.run, ".", j.parts, ".jsonl")
		}
		if j.parts++; j.parts > maxParts {
			return position{}, fmt.Errorf("given up after %d failures, the last of them: %w", maxParts, j.lastFailure)
		}
		file, err := store.Create(name)
		if err != nil {
			j.lastFailure = err
			return position{}, err
		}
		j.part = &part{file: file}
	}
	p := j.part
	p.appended, p.pending = p.appended+1, append(p.pending, data...)
	if len(p.pending) < maxPending {
		return position{p, p.appended}, nil
	}
	return position{p, p.appended}, j.flush(p)
}

const maxPending = 64 << 10

func (j *journal) flush(p *part) error {
	if j.part != p {
		return cmp.Or(j.lastFailure, fs.ErrClosed)
	}
	_, err := p.file.Write(p.pending)
	if p.pending = p.pending[:0]; err != nil {
		j.abandon(p, err)
	}
	return err
}

// note appends a line that need not survive a crash of the machine.
func (j *journal) note(store Store, data []byte) error {
	end, err := j.append(store, data)
	if err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.flush(end.part)
}

// maxParts keeps a full disk from getting a file for each object.
const maxParts = 10

func (j *journal) abandon(p *part, cause error) {
	if j.part == p {
		j.part, j.lastFailure = nil, cause
		_ = p.file.Close() // the cause says more
	}
}

// sync returns once all up to a position is durable.
func (j *journal) sync(to position) error {
	p := to.part
	p.syncing.Lock()
	defer p.syncing.Unlock()
	if p.synced >= to.records {
		return nil
	}
	j.awaitLull(p)
	j.mu.Lock()
	written, err := p.appended, j.flush(p)
	j.mu.Unlock()
	if err != nil {
		return err
	}
	if err = p.file.Sync(); err == nil {
		p.synced = written
		return nil
	}
	// A second Sync can succeed although the data of the first was dropped, so the file is given up.
	j.mu.Lock()
	defer j.mu.Unlock()
	j.abandon(p, err)
	return err
}

// awaitLull lets the workers that started together add their records, so that they share one sync.
func (j *journal) awaitLull(p *part) {
	const lull, mostTries = time.Millisecond, 10
	appended := func() int {
		j.mu.Lock()
		defer j.mu.Unlock()
		return p.appended
	}
	for range mostTries {
		before := appended()
		time.Sleep(lull)
		if appended() == before {
			return
		}
	}
}

func (j *journal) name() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.run
}

func (j *journal) close() (run string, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if run = j.run; j.part != nil {
		err = j.part.file.Close()
	}
	j.run, j.parts, j.part = "", 0, nil
	return run, err
}
