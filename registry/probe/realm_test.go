package probe

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhichTokenServersARegistryMayName(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"10.0.0.5", "10.0.0.6"}:   true,
		{"127.0.0.1", "127.0.0.1"}: true,
		{"10.0.0.5", "127.0.0.1"}:  false,
		{"192.0.2.1", "10.0.0.6"}:  false,
		{"10.0.0.5", "fe80::1"}:    false,
	} {
		assert.Equal(t, want, mayRefer(netip.MustParseAddr(pair[0]), netip.MustParseAddr(pair[1])), pair)
	}
}
