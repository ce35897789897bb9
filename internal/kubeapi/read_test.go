package kubeapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPagesFollowTheCountAndSizeOfObjects(t *testing.T) {
	for _, test := range []struct{ size, remaining, objectBytes, want int }{
		{500, 0, 200, 500}, {500, 25_000, 200, 500}, {500, 100_000, 200, 2000}, {500, 1_000_000, 200, 3000},
		{2000, 1000, 200, 2000}, {500, 1_000_000, 1024, 1024}, {3000, 1_000_000, 2500, 500},
		{500, 0, 8192, 170}, {15, 0, 200 << 10, 6}, {1, 0, 3 << 20, 1}, {10, 0, 200, 80},
	} {
		last := Page{Objects: make([]Object, test.size), Remaining: int64(test.remaining), bytes: test.size * test.objectBytes}
		assert.Equal(t, test.want, nextPageSize(test.size, last), "%+v", test)
	}
}
