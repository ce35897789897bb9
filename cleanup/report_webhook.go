package cleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/kubesweep/kubesweep/cleanup/internal/secreturl"
	"github.com/kubesweep/kubesweep/internal/phrase"
)

// Slack accepts a longer message than 40,000 characters, and drops the rest. An escape takes up to
// five characters, so a heading with the longest names fits into what is left here.
const longestLines, longestLine, longestName = 36_000, 3000, 256

// Webhook posts warnings and summaries as JSON. It follows no redirect, and neither its errors nor
// its printed form show the address, which is a secret. After a 429 it waits as told, for up to a minute.
type Webhook struct {
	URL string
	// Slack sends one field, "text", as Slack's incoming webhooks take it, and one message a second.
	Slack bool
	// Cluster is named in each message. The entries of a [Fleet] bring their own.
	Cluster string
}

// Format hides the address.
func (Webhook) Format(state fmt.State, _ rune) { fmt.Fprint(state, "a webhook") }

// Validate checks the address.
func (w Webhook) Validate() error {
	if !secreturl.IsValid(w.URL) {
		return invalid(errors.New("the webhook's address is not an http or https URL"))
	}
	return nil
}

type webhookMessage struct {
	Type          string          `json:"type,omitempty"`
	Text          string          `json:"text"`
	Cluster       string          `json:"cluster,omitempty"`
	Owner         string          `json:"owner,omitempty"`
	Entries       []Entry         `json:"entries,omitempty"`
	Counts        map[Outcome]int `json:"counts,omitempty"`
	Errors        int             `json:"errors,omitempty"`
	ErrorMessages []string        `json:"errorMessages,omitempty"`
}

// UndeliveredError lets [Warn.Notify] fail for some of its warnings. The others count as given.
type UndeliveredError struct {
	Warnings []Entry
	Err      error
}

func (e *UndeliveredError) Error() string { return e.Err.Error() }

// Unwrap returns Err.
func (e *UndeliveredError) Unwrap() error { return e.Err }

// Notify posts one owner's warnings, in as many messages as their length takes. It fits [Warn.Notify].
// Its error is an [UndeliveredError].
func (w Webhook) Notify(ctx context.Context, owner string, warnings []Entry) error {
	warnings = slices.SortedStableFunc(slices.Values(warnings), func(a, b Entry) int {
		_, first := splitNotice(a)
		_, second := splitNotice(b)
		return cmp.Or(cmp.Compare(a.Cluster, b.Cluster), cmp.Compare(first, second))
	})
	var failed UndeliveredError
	for len(warnings) > 0 {
		lines := linesOfOneMessage(warnings)
		message := webhookMessage{Type: "warning", Owner: owner, Entries: warnings[:len(lines)], Cluster: cmp.Or(warnings[0].Cluster, w.Cluster)}
		message.Text = "kubesweep will clean up " + phrase.Count(len(lines), "object") + naming(" of ", owner) + naming(" in cluster ", message.Cluster) +
			"\n" + strings.Join(lines, "\n")
		if err := w.post(ctx, message); err != nil {
			failed.Warnings, failed.Err = append(failed.Warnings, message.Entries...), cmp.Or(failed.Err, err)
		}
		warnings = warnings[len(lines):]
	}
	if failed.Err == nil {
		return nil
	}
	return &failed
}

// linesOfOneMessage has a line for each of the first warnings, as many as fit.
func linesOfOneMessage(warnings []Entry) (lines []string) {
	length, lastReason := 0, ""
	for _, entry := range warnings {
		own, reason := splitNotice(entry)
		shown := reason
		if reason != "" && reason == lastReason {
			shown = "same reason"
		}
		line := clip(entry.String()+": "+joinNotes(own, shown), longestLine)
		if length += len(escapeForSlack(line)) + 1; length > longestLines || entry.Cluster != warnings[0].Cluster {
			break
		}
		lines, lastReason = append(lines, line), reason
	}
	return lines
}

// ownPart is the due time and the command, whose words may be quoted.
var ownPart = regexp.MustCompile(`^due at \S+; (?:'[^']*'|\\'|[^;'])*`)

// splitNotice parts what is an object's own from the reason, which others may share.
func splitNotice(warning Entry) (own, reason string) {
	own = ownPart.FindString(warning.Reason)
	return own, strings.TrimPrefix(warning.Reason[len(own):], "; ")
}

// Summarize posts a report's counts, and its first ten errors.
func (w Webhook) Summarize(ctx context.Context, report *Report) error {
	const mostErrors = 10
	var parts []string
	for _, outcome := range slices.Sorted(maps.Keys(report.Counts)) {
		parts = append(parts, fmt.Sprint(report.Counts[outcome], " ", outcome))
	}
	message := webhookMessage{Type: "summary", Cluster: w.Cluster, Counts: report.Counts, Errors: len(report.Errors)}
	message.Text = "kubesweep" + naming(" in cluster ", w.Cluster) + ": " + strings.Join(append(parts, phrase.Count(len(report.Errors), "error")), ", ")
	for _, err := range report.Errors[:min(len(report.Errors), mostErrors)] {
		firstLine, _, _ := strings.Cut(err.Error(), "\n")
		line := clip(firstLine, longestLines/mostErrors/len("&amp;"))
		message.Text, message.ErrorMessages = message.Text+"\n"+line, append(message.ErrorMessages, line)
	}
	return w.post(ctx, message)
}

func naming(words, name string) string {
	if name == "" {
		return ""
	}
	return words + clip(name, longestName)
}

// clip makes one line of a text, of about that many bytes at most.
func clip(text string, most int) string {
	if text = phrase.Printable(text); len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return text
}
