package cleanup

import (
	"context"
	"net/url"
	"sync"
)

// Origin tells clusters apart, and says who acts on one.
type Origin struct {
	// UID is that of the namespace kube-system, if the user may read it.
	UID string `json:"uid,omitempty"`
	// Server is the API server's address, and CA a checksum of its certificate authority.
	Server string `json:"server"`
	CA     string `json:"ca,omitempty"`
	// User is filled in for a [Saver].
	User string `json:"user,omitempty"`
}

// SameCluster goes by the best evidence that both have. A cluster has several addresses, and a proxy has one CA for several paths.
func (o Origin) SameCluster(other Origin) bool {
	pathOf := func(o Origin) string {
		if address, err := url.Parse(o.Server); err == nil {
			return address.Path
		}
		return o.Server
	}
	switch {
	case o.UID != "" && other.UID != "":
		return o.UID == other.UID
	case o.CA != "" && other.CA != "":
		return o.CA == other.CA && pathOf(o) == pathOf(other)
	}
	return o.Server == other.Server
}

// knownOrigin is shared by the copies of a Cluster.
type knownOrigin struct {
	asking sync.Mutex
	Origin
	naming sync.Once
	user   string
}

// Origin asks the server once. It needs no permission.
func (c *Cluster) Origin(ctx context.Context) (Origin, error) {
	known := c.origin
	known.asking.Lock()
	defer known.asking.Unlock()
	if known.Server == "" {
		uid, err := c.api.SystemUID(ctx)
		if err != nil {
			return Origin{}, err
		}
		known.UID = uid
		known.Server, known.CA = c.api.Server()
	}
	return known.Origin, nil
}

// user asks the server only if the credentials do not show it.
func (c *Cluster) user(ctx context.Context) string {
	c.origin.naming.Do(func() {
		if c.origin.user = c.identity.User; c.origin.user == "" {
			c.origin.user = c.api.User(ctx)
		}
	})
	return c.origin.user
}
