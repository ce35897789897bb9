package kubeapi

import (
	"net/http"
	"sync"
	"time"
)

// clockLead estimates, from the Date of each reply, how far the local clock is ahead of the server's.
type clockLead struct {
	mu   sync.Mutex
	lead time.Duration
}

// observe narrows the estimate. A Date is cut to whole seconds and was set some time between the
// two local readings, so it gives a range. The estimate stays zero until a reply rules that out,
// and from then on errs towards a larger lead.
func (c *clockLead) observe(sent, received time.Time, header http.Header) {
	date, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		return
	}
	least, most := sent.Sub(date)-time.Second, received.Sub(date)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lead < least || c.lead > most {
		c.lead = max(most, 0)
	}
}

// ClockLead is how far the local clock is known to be ahead of the server's. It is never negative.
func (c *Client) ClockLead() time.Duration {
	c.transport.clock.mu.Lock()
	defer c.transport.clock.mu.Unlock()
	return c.transport.clock.lead
}
