package hashset_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/internal/hashset"
)

func TestASetHasWhatWasInsertedAndNoMore(t *testing.T) {
	const values = 30_000
	var even hashset.Set[int]
	require.False(t, even.Has(0))
	for i := 0; i < values; i += 2 {
		even.Insert(i)
	}
	for i := range values {
		require.Equal(t, i%2 == 0, even.Has(i), i)
	}
}
