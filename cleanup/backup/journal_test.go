package backup

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// notedDisk has one file at a time, and notes each write.
type notedDisk struct {
	Store
	writes []string
	full   bool
}

func (d *notedDisk) Create(string) (File, error) { return d, nil }
func (*notedDisk) Sync() error                   { return nil }
func (*notedDisk) Close() error                  { return nil }

func (d *notedDisk) Write(data []byte) (int, error) {
	if d.full {
		return 0, syscall.ENOSPC
	}
	d.writes = append(d.writes, string(data))
	return len(data), nil
}

func TestLinesShareAWriteAndAreNeverSplit(t *testing.T) {
	var j journal
	var end position
	var err error
	disk, line := &notedDisk{}, strings.Repeat("x", maxPending*2/5)+"\n"
	for range 4 {
		end, err = j.append(disk, []byte(line))
		require.NoError(t, err)
	}
	require.NoError(t, j.sync(end))
	require.NoError(t, j.note(disk, []byte("cancel\n")))

	assert.Equal(t, []string{line + line + line, line, "cancel\n"}, disk.writes)
}

func TestAFailedWriteFailsEveryLineInIt(t *testing.T) {
	var j journal
	disk := &notedDisk{full: true}
	first, err := j.append(disk, []byte("first\n"))
	require.NoError(t, err)
	second, err := j.append(disk, []byte("second\n"))
	require.NoError(t, err)

	require.ErrorIs(t, j.sync(second), syscall.ENOSPC)
	disk.full = false
	require.NoError(t, j.note(disk, []byte("third\n")))

	require.ErrorIs(t, j.sync(first), syscall.ENOSPC)
	assert.Equal(t, []string{"third\n"}, disk.writes)
}
