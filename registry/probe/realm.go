package probe

import (
	"context"
	"net"
	"net/netip"
	"net/url"
	"slices"
)

// The one cloud metadata address that is private rather than link-local.
var metadataIPv6 = netip.MustParseAddr("fd00:ec2::254")

// trustedTokenHost returns the one private address at which the registry client may ask for a
// token: the realm's if the registry is as private as that, or else the registry's own.
func trustedTokenHost(ctx context.Context, registry url.URL, realm string) string {
	server, err := url.Parse(realm)
	if err != nil || server.Host == registry.Host {
		return registry.Host
	}
	address, err := netip.ParseAddr(server.Hostname())
	if err != nil {
		return registry.Host // the client allows any name
	}
	own, err := net.DefaultResolver.LookupNetIP(ctx, "ip", registry.Hostname())
	if err != nil || slices.ContainsFunc(own, func(from netip.Addr) bool { return !mayRefer(from.Unmap(), address.Unmap()) }) {
		return registry.Host
	}
	return server.Host
}

// mayRefer keeps a registry from sending the checker further into its network than the registry is.
func mayRefer(registry, server netip.Addr) bool {
	if server.IsLoopback() {
		return registry.IsLoopback()
	}
	return server.IsPrivate() && server.WithZone("") != metadataIPv6 && (registry.IsPrivate() || registry.IsLoopback())
}
