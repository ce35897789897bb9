package kubetest

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SecretValue is among the values of every [Record], and must never be shown.
const SecretValue = "hunter2"

// Record is one revision of a Helm release. It is the first and deployed, unless it says otherwise.
type Record struct {
	Name, Status, Manifest string
	Revision               int
	Labels                 map[string]string
	Age                    time.Duration
	// Hooks are the events that it has a hook for.
	Hooks []string
}

// Secret returns the record as Helm stores it, for version 1.2.3 of the chart "shop".
func (r Record) Secret(namespace string) *corev1.Secret {
	type object = map[string]any
	status, revision := cmp.Or(r.Status, "deployed"), cmp.Or(r.Revision, 1)
	var hooks []object
	for _, event := range r.Hooks {
		hooks = append(hooks, object{"name": "on-" + event, "kind": "Job", "events": []string{event}})
	}
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	_ = json.NewEncoder(zipper).Encode(object{ // plain values, into memory
		"name": r.Name, "namespace": namespace, "version": revision, "manifest": r.Manifest, "hooks": hooks,
		"info":   object{"status": status, "last_deployed": time.Now().Add(-r.Age)},
		"chart":  object{"metadata": object{"name": "shop", "version": "1.2.3"}},
		"config": object{"password": SecretValue},
	})
	_ = zipper.Close()
	labels := map[string]string{"owner": "helm", "name": r.Name, "status": status, "version": strconv.Itoa(revision)}
	maps.Copy(labels, r.Labels)
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("sh.helm.release.v1.%s.v%d", r.Name, revision), Labels: labels},
		Type:       "helm.sh/release.v1", Data: map[string][]byte{"release": base64.StdEncoding.AppendEncode(nil, packed.Bytes())},
	}
}

// Document is the record for [Env.Apply].
func (r Record) Document() string {
	text, _ := json.Marshal(r.Secret("")) // a Secret always encodes
	return string(text) + "\n---\n"
}
