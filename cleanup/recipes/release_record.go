package recipes

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/managed"
)

const (
	// maxRecordBytes bounds what is unpacked of one release, since a tenant writes its records.
	maxRecordBytes = 64 << 20
	maxHooks       = 1000
)

// records selects the newest record of each release: in the scope, or of one release.
type records struct{ namespace, release string }

func (r records) read() cleanup.Read {
	read := cleanup.Read{Resource: cleanup.Secrets, Namespace: r.namespace, Fields: "type=helm.sh/release.v1"}
	if r.release != "" {
		read.Labels = "name=" + r.release
	}
	return read
}

func (r records) Needs() (cleanup.Needs, error) {
	return cleanup.Needs{Selects: []cleanup.Read{r.read()}, Lists: []cleanup.Read{helmCharts}}, nil
}

func (r records) Select(ctx context.Context, pass *cleanup.Pass) iter.Seq2[cleanup.Item, error] {
	return func(yield func(cleanup.Item, error) bool) {
		histories, err := r.histories(ctx, pass)
		if err != nil { // a record that was missed may be the newest
			yield(cleanup.Item{}, err)
			return
		}
		for history := range maps.Values(histories) {
			if !yield(history[0].Item, nil) {
				return
			}
		}
	}
}

// revision is a record's metadata.
type revision struct {
	cleanup.Item
	managed.HelmRecord
}

// histories has each release's revisions, newest first.
func (r records) histories(ctx context.Context, pass *cleanup.Pass) (map[types.NamespacedName][]revision, error) {
	histories := map[types.NamespacedName][]revision{}
	for item, err := range pass.List(ctx, r.read()) {
		if err != nil {
			return nil, err
		}
		if record, ok := managed.AsHelmRecord(item.Object()); ok && record.Release != "" {
			release := types.NamespacedName{Namespace: item.Ref().Namespace, Name: record.Release}
			histories[release] = append(histories[release], revision{item, record})
		}
	}
	for _, history := range histories {
		slices.SortFunc(history, func(a, b revision) int { return cmp.Compare(b.Revision, a.Revision) })
	}
	return histories, nil
}

// history is for the records of one release.
func (r records) history(ctx context.Context, pass *cleanup.Pass) ([]revision, error) {
	histories, err := r.histories(ctx, pass)
	return histories[types.NamespacedName{Namespace: r.namespace, Name: r.release}], err
}

// recordBody is what is read of Helm's JSON. It has no place for the values.
type recordBody struct {
	Info struct {
		Status       string `json:"status"`
		LastDeployed string `json:"last_deployed"`
	} `json:"info"`
	Chart struct {
		Metadata struct {
			Chart
			Annotations struct {
				FleetBundle string `json:"fleet.cattle.io/bundle-id"`
			} `json:"annotations"`
		} `json:"metadata"`
	} `json:"chart"`
	Manifest string `json:"manifest"`
	// Arrays bound the memory that millions of empty hooks would take. Helm knows nine events.
	Hooks [maxHooks + 1]*struct {
		Name   string     `json:"name"`
		Events [16]string `json:"events"`
	} `json:"hooks"`

	metadata metav1.Object
	size     int
}

// unpacking lets few records be in memory at once.
type unpacking chan struct{}

func newUnpacking() unpacking { return make(unpacking, 2) }

// read passes a record's body to use, unless it unpacks to more than the budget. Its errors quote
// nothing, since any part of a record may be secret.
func (u unpacking) read(ctx context.Context, pass *cleanup.Pass, ref cleanup.Ref, budget int, use func(*recordBody) error) error {
	u <- struct{}{}
	defer func() { <-u }()
	for item, err := range pass.List(ctx, cleanup.Read{Resource: cleanup.Secrets, Namespace: ref.Namespace, Names: cleanup.Only(ref.Name), Whole: true}) {
		if err != nil {
			return err
		}
		secret, err := cleanup.As[*corev1.Secret](item)
		if err != nil {
			return err
		}
		body, err := unpack(secret.Data["release"], budget)
		if err == nil {
			body.metadata = secret
			err = use(body)
		}
		if err != nil {
			return fmt.Errorf("the record %s %w", ref.Name, err)
		}
		return nil
	}
	return fmt.Errorf("the record %s has just been deleted", ref.Name)
}

func unpack(data []byte, budget int) (*recordBody, error) {
	errDamaged := errors.New("is damaged")
	text, err := base64.StdEncoding.AppendDecode(nil, data)
	if err != nil {
		return nil, errDamaged
	}
	if unzipped, err := gzip.NewReader(bytes.NewReader(text)); err == nil { // Helm also reads plain JSON
		if text, err = io.ReadAll(io.LimitReader(unzipped, int64(budget)+1)); err != nil {
			return nil, errDamaged
		}
	}
	body := &recordBody{size: len(text)}
	switch {
	case body.size > budget:
		return nil, fmt.Errorf("makes the release larger than %d MiB", maxRecordBytes>>20)
	case json.Unmarshal(text, body) != nil || body.Info.Status == "":
		return nil, errDamaged
	case body.Hooks[maxHooks] != nil:
		return nil, fmt.Errorf("has more than %d hooks", maxHooks)
	}
	return body, nil
}

// deleteHooks names the hooks that helm uninstall would run.
func (b *recordBody) deleteHooks() (names []string) {
	for _, hook := range b.Hooks {
		if hook != nil && (slices.Contains(hook.Events[:], "pre-delete") || slices.Contains(hook.Events[:], "post-delete")) {
			names = append(names, clipped(hook.Name))
		}
	}
	return names
}

// clipped keeps a record from filling a report, or the memory.
func clipped(text string) string {
	const longestName = 253
	return strings.Clone(text[:min(len(text), longestName)])
}
