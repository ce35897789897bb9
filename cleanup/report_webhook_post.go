package cleanup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/kubesweep/kubesweep/cleanup/internal/secreturl"
	"github.com/kubesweep/kubesweep/internal/kubeapi"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// escapeForSlack keeps an object's annotation from mentioning a whole channel.
var escapeForSlack = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace

// post repeats a message only after a 429: after any other failure it may have arrived.
func (w Webhook) post(ctx context.Context, message webhookMessage) error {
	const tries, patience = 5, time.Minute
	if err := w.Validate(); err != nil {
		return err
	}
	var gap time.Duration
	if w.Slack {
		message, gap = webhookMessage{Text: escapeForSlack(message.Text)}, time.Second
	}
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	for try, giveUp := 1, time.Now().Add(patience+time.Second); ; try++ {
		turn := webhookTurns.take(w.URL, gap, giveUp)
		if turn.After(giveUp) {
			return fmt.Errorf("the webhook takes no more messages for %s", phrase.Duration(time.Until(turn)))
		}
		if !kubeapi.Sleep(ctx, time.Until(turn)) {
			return context.Cause(ctx)
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, bytes.NewReader(body))
		if err != nil {
			return errors.New("the webhook's address is not valid")
		}
		request.Header.Set("Content-Type", "application/json")
		response, err := secreturl.Client("the webhook").Do(request) //nolint:bodyclose // Do has closed it
		if response == nil || response.StatusCode != http.StatusTooManyRequests {
			return err
		}
		if webhookTurns.putOff(w.URL, askedWait(response.Header)); try == tries {
			return err
		}
	}
}

// askedWait reads Retry-After, as seconds or as a date. A wrong one must not silence a server for good.
func askedWait(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	seconds, _ := strconv.ParseInt(text, 10, 32)
	wait := time.Duration(seconds) * time.Second
	if date, err := http.ParseTime(text); err == nil {
		wait = time.Until(date)
	}
	return min(max(wait, time.Second), time.Hour)
}

// webhookTurns is for the whole process, since a receiver's rate covers all rules and clusters.
var webhookTurns = turns{next: map[string]time.Time{}}

// turns has the earliest time of each address's next message.
type turns struct {
	mu   sync.Mutex
	next map[string]time.Time
}

// take reserves the next turn, unless that is later than the caller will wait.
func (t *turns) take(address string, gap time.Duration, latest time.Time) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	turn := later(t.next[address], time.Now())
	if !turn.After(latest) {
		t.next[address] = turn.Add(gap)
	}
	return turn
}

func (t *turns) putOff(address string, wait time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.next[address] = later(t.next[address], time.Now().Add(wait))
}
