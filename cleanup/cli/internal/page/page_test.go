package page

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/kubesweep/kubesweep/cleanup"
)

var now = time.Date(2026, 6, 10, 0, 0, 0, 0, time.UTC)

func entry(kind, namespace, name string, age time.Duration, size int64) cleanup.Entry {
	return cleanup.Entry{Ref: cleanup.Ref{Kind: kind, Namespace: namespace, Name: name}, Outcome: cleanup.Planned, Reason: "it is old", Created: now.Add(-age), Bytes: size}
}

func pageOf(entries ...cleanup.Entry) Page {
	return Page{Title: "tidy", Now: now, Report: &cleanup.Report{Entries: entries, Counts: map[cleanup.Outcome]int{cleanup.Planned: len(entries)}, DryRun: true}}
}

func sample() Page {
	web, key := entry("Deployment", "shop", "web", 9*time.Hour, 0), entry("Secret", "mesh", "root-key", time.Hour, 0)
	web.Dependants = []cleanup.Dependant{{Ref: cleanup.Ref{Kind: "ReplicaSet", Name: "web-1"}, Dependants: []cleanup.Dependant{{Ref: cleanup.Ref{Kind: "Pod", Name: "web-1-a"}}}}}
	key.Outcome, key.Grade, key.Rank = cleanup.Kept, cleanup.Doubtful, cleanup.Unlikely
	page := pageOf(key, web, entry("PersistentVolumeClaim", "shop", "data-10", 30*24*time.Hour, 900<<20), entry("PersistentVolumeClaim", "ci", "data-9", 20*time.Minute, 2<<30))
	page.Tables = []Table{{"Rules", []string{"Rule", "Last run"}, [][]string{{"previews", strings.Repeat("long ", 40)}}}}
	return page
}

func hostile() (Page, string) {
	const text = `</title></td></script><script>window.ran=1</script><img src="picture.png" onerror="window.ran=1">'{{.}}&amp;`
	bad := entry(text, text, text+"\u202e\x00", time.Hour, 1)
	bad.Outcome, bad.Grade, bad.Reason, bad.Owner, bad.Rule, bad.Cluster = text, text, text, text, text, text
	bad.Dependants = []cleanup.Dependant{{Ref: bad.Ref, Reason: text}}
	page := pageOf(bad, entry("Job", "ci", strings.Repeat("x", 253), time.Hour, 0))
	page.Title, page.Subtitle, page.Report.Warnings, page.Report.Errors = text, text, []string{text}, []error{errors.New(text)}
	page.Tables, page.Sections = []Table{{text, []string{text}, [][]string{{text}}}}, []Section{{text, text, text, []string{text}}}
	return page, text
}

func TestInABrowser(t *testing.T) {
	b := startBrowser(t)
	const names = "td.name"

	t.Run("it sorts, filters and unfolds by keyboard", func(t *testing.T) {
		address := b.open(t, sample(), 1280, true)
		assert.Equal(t, []string{"web", "data-10", "data-9"}, b.visible(names))
		for _, sorted := range [][]string{{"Name", "data-9", "data-10", "web"}, {"Age", "data-10", "web", "data-9"}, {"Size", "data-9", "data-10", "web"}} {
			b.tabTo(sorted[0])
			b.press("Enter")
			assert.Equal(t, sorted[1:], b.visible(names), sorted[0])
		}
		b.press("Enter")
		assert.Equal(t, []string{"web", "data-10", "data-9"}, b.visible(names))
		assert.Equal(t, []string{"Size"}, b.visible("[aria-sort=ascending]"))

		assert.Empty(t, b.visible(".reason li"))
		b.tabTo("Takes 2 more along")
		b.press("Enter")
		assert.Equal(t, []string{"Pod web-1-a"}, b.visible(".reason li li"))
		b.tabTo("Running products' own 1 object, not in the charts")
		b.press("Enter")
		assert.Contains(t, b.visible(names), "root-key")

		b.open(t, sample(), 1280, true)
		b.tabTo("Filter by any text")
		b.call("Input.insertText", params{"text": "SHOP old"})
		assert.Equal(t, []string{"web", "data-10"}, b.visible(names))
		b.tabTo("Kind")
		b.press("ArrowDown")
		assert.Equal(t, []string{"web"}, b.visible(names))
		assert.Equal(t, []string{"1 of 3"}, b.visible("output"))
		assert.Empty(t, b.complaints, address)
	})

	t.Run("it reads without scripts", func(t *testing.T) {
		b.open(t, sample(), 1280, false)
		assert.Equal(t, []string{"web", "data-10", "data-9"}, b.visible(names))
		assert.Contains(t, b.visible(".plain td"), "previews")
		assert.Empty(t, b.visible("input, select, button"))
		assert.Equal(t, []string{"ci12Gi", "shop2900Mi"}, b.visible(".chart:last-child tbody tr"))
		widths := evaluate[[]float64](b, "[...document.querySelectorAll('.chart:last-child td:not(.storage) rect')].map(e => e.getBBox().width)")
		assert.Greater(t, widths[0], 10.0)
		assert.InDelta(t, 2*widths[0], widths[1], 1)
	})

	t.Run("text stays text, nothing is loaded, and it fits a phone", func(t *testing.T) {
		page, text := hostile()
		address := b.open(t, page, 360, true)
		assert.Equal(t, []string{text}, b.visible("h1"))
		assert.Contains(t, b.visible(names), text+`\u202e\x00`)
		assert.True(t, evaluate[bool](b, "!window.ran && document.scripts.length == 1 && document.images.length == 0"))
		assert.Equal(t, []string{address}, b.requests)
		assert.Empty(t, b.complaints)
		assert.True(t, evaluate[bool](b, "[document.documentElement, document.querySelector('.entries .frame')].every(e => e.scrollWidth <= e.clientWidth)"))

		injected := "document.head.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'})), Boolean(window.ran)"
		assert.False(t, evaluate[bool](b, injected), "the policy allows no other script")
	})

	many := make([]cleanup.Entry, 20000)
	for i := range many {
		many[i] = entry("ConfigMap", fmt.Sprint("team-", i%300), fmt.Sprint("settings-", i), time.Duration(i)*time.Minute, 0)
	}

	t.Run("it shows a few of 20,000 entries, and finds any", func(t *testing.T) {
		b.open(t, pageOf(many...), 1280, true)
		assert.Equal(t, []string{"20000 of 20000, first 200 shown"}, b.visible("output"))
		b.tabTo("Filter by any text")
		b.call("Input.insertText", params{"text": "settings-1"})
		b.tabTo("Age")
		b.press("Enter")
		assert.Equal(t, "settings-19999", b.visible(names)[0])
		b.tabTo("Show more")
		b.press("Enter")
		assert.Len(t, b.visible(names), 400)
		assert.Empty(t, b.complaints)
	})

	t.Run("it prints every row", func(t *testing.T) {
		pagesOf := func(entries int) int {
			b.open(t, pageOf(many[:entries]...), 1280, true)
			return bytes.Count(b.call("Page.printToPDF", nil).Data, []byte("/Type /Page\n"))
		}
		assert.Greater(t, pagesOf(300), pagesOf(200))
	})
}
