package backup

import (
	"cmp"
	"crypto/rand"
	"fmt"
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
	file    File
	written int // guarded by the journal's lock

	syncing sync.Mutex
	synced  int
	failure error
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
	if _, err := j.part.file.Write(data); err != nil {
		j.abandon(j.part, err)
		return position{}, err
	}
	j.part.written++
	return position{j.part, j.part.written}, nil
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
	j.mu.Lock()
	written := p.written
	j.mu.Unlock()
	// A second Sync can succeed although the data of the first was dropped, so a failure stays.
	if p.failure = cmp.Or(p.failure, p.file.Sync()); p.failure == nil {
		p.synced = written
		return nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.abandon(p, p.failure)
	return p.failure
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
