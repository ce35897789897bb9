package cleanup

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/internal/phrase"
)

const webhookTimeout = 15 * time.Second

// Webhook posts warnings and summaries as JSON. It follows no redirect, and neither its errors nor
// its printed form show the address, which is a secret.
type Webhook struct {
	URL string
	// Slack sends one field, "text", as Slack's incoming webhooks take it.
	Slack bool
}

// Format hides the address.
func (Webhook) Format(state fmt.State, _ rune) { fmt.Fprint(state, "a webhook") }

// Validate checks the address.
func (w Webhook) Validate() error {
	if address, err := url.Parse(w.URL); err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return invalid(errors.New("the webhook's address is not an http or https URL"))
	}
	return nil
}

type webhookMessage struct {
	Type    string          `json:"type,omitempty"`
	Text    string          `json:"text"`
	Owner   string          `json:"owner,omitempty"`
	Entries []Entry         `json:"entries,omitempty"`
	Counts  map[Outcome]int `json:"counts,omitempty"`
	Errors  int             `json:"errors,omitempty"`
}

// Notify posts one owner's warnings. It fits [Warn.Notify].
func (w Webhook) Notify(ctx context.Context, owner string, warnings []Entry) error {
	text := "kubesweep will clean up " + phrase.Count(len(warnings), "object")
	if owner != "" {
		text += " of " + phrase.Printable(owner)
	}
	lines := []string{text}
	for _, entry := range warnings {
		lines = append(lines, phrase.Printable(strings.TrimSpace(entry.Cluster+" "+entry.String())+": "+entry.Reason))
	}
	return w.post(ctx, webhookMessage{Type: "warning", Text: strings.Join(lines, "\n"), Owner: owner, Entries: warnings})
}

// Summarize posts a report's counts.
func (w Webhook) Summarize(ctx context.Context, report *Report) error {
	var parts []string
	for _, outcome := range slices.Sorted(maps.Keys(report.Counts)) {
		parts = append(parts, fmt.Sprint(report.Counts[outcome], " ", outcome))
	}
	text := "kubesweep: " + strings.Join(append(parts, phrase.Count(len(report.Errors), "error")), ", ")
	return w.post(ctx, webhookMessage{Type: "summary", Text: text, Counts: report.Counts, Errors: len(report.Errors)})
}

func (w Webhook) post(ctx context.Context, message webhookMessage) error {
	if err := w.Validate(); err != nil {
		return err
	}
	if w.Slack { // unescaped, an object's annotation could mention a whole channel
		message = webhookMessage{Text: strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(message.Text)}
	}
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("the webhook's address is not valid")
	}
	request.Header.Set("Content-Type", "application/json")
	client := http.Client{Timeout: webhookTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*url.Error](err); ok {
		hide := strings.NewReplacer(request.URL.Host, "its address", request.URL.Hostname(), "its host")
		return fmt.Errorf("the webhook cannot be reached: %s", hide.Replace(failure.Err.Error()))
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the webhook answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}
