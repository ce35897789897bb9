package cleanup

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOfSeveralKeepMarksTheLongestIsReported(t *testing.T) {
	type metadata = map[string]string
	const helm = "helm.sh/resource-policy"
	now := func() time.Time { return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC) }
	for _, c := range []struct {
		labels, annotations metadata
		ignored             []string
		want                string
	}{
		{metadata{KeepMark: "", "kor/used": "true"}, metadata{helm: "keep", argoOptions: "Prune=false"}, nil, KeepMark},
		{metadata{KeepMark: "", "kor/used": "true"}, metadata{helm: "keep", argoOptions: "Prune=false"}, []string{KeepMark}, helm + "=keep"},
		{metadata{KeepUntilMark: "2031-01-01"}, metadata{KeepUntilMark: "soon", argoOptions: "Prune=false"}, nil, argoOptions + ": Prune=false"},
		{metadata{KeepUntilMark: "2031-01-01"}, metadata{KeepUntilMark: "1970-01-01"}, nil, KeepUntilMark + ", whose value is a time in or before 1970 looks like one that was never set"},
		{metadata{KeepUntilMark: "2032-01-01"}, metadata{KeepUntilMark: "2031-01-01"}, nil, KeepUntilMark + ", which ends at 2032-01-02T00:00:00Z"},
		{metadata{KeepUntilMark: "2031-01-01"}, metadata{KeepUntilMark: "2032-01-01"}, nil, KeepUntilMark + ", which ends at 2032-01-02T00:00:00Z"},
		{metadata{KeepUntilMark: "2029-01-01"}, metadata{KeepMark: "false"}, nil, ""},
		{metadata{KeepUntilMark: "soon"}, metadata{KeepUntilMark: "2031-01-01"}, []string{KeepMark}, ""},
		{metadata{helm: "keep", argoOptions: "Prune=false"}, metadata{"kor/used": "true"}, nil, ""},
	} {
		for range 20 { // a map has no order
			found := keepingOf(&metav1.ObjectMeta{Labels: c.labels, Annotations: c.annotations}, Override{KeepMarks: c.ignored}, now)
			assert.Equal(t, c.want, found.mark, "%v %v", c.labels, c.annotations)
		}
	}
}
