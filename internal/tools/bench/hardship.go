package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
)

// proxy returns the flag that sends a contender's requests past admit, which may answer them itself.
func (a arena) proxy(ctx context.Context, name string, admit func(http.ResponseWriter) bool) (flag string, _ error) {
	target, err := url.Parse(a.Config.Host)
	if err != nil {
		return "", err
	}
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(io.Discard, "", 0)
	if forward.Transport, err = rest.TransportFor(a.Config); err != nil {
		return "", err
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if admit(w) {
			forward.ServeHTTP(w, r)
		}
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, forward.ErrorLog
	server.StartTLS()
	context.AfterFunc(ctx, server.Close)
	path := filepath.Join(a.programs, name+".kubeconfig")
	return "--kubeconfig=" + path, clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: name, Contexts: map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		Clusters:  map[string]*clientcmdapi.Cluster{name: {Server: server.URL, InsecureSkipTLSVerify: true}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: a.Config.CertData, ClientKeyData: a.Config.KeyData}},
	}, path)
}

func throttled(ctx context.Context, a arena) error {
	r := race{objects: 3000, before: a.expired(3000), after: a.left(0)}
	for _, percent := range []int{0, 2, 10} {
		through, err := a.proxy(ctx, fmt.Sprint("throttled-", percent), func(w http.ResponseWriter) bool {
			if rand.N(100) >= percent {
				return true
			}
			w.Header().Set("Retry-After", "1")
			http.Error(w, "Too many requests", http.StatusTooManyRequests)
			return false
		})
		if err != nil {
			return err
		}
		r.contenders = append(r.contenders, janitor(through))
	}
	return a.race(ctx, r)
}

func (a arena) install(crds ...*apiextensionsv1.CustomResourceDefinition) error {
	_, err := envtest.InstallCRDs(a.Config, envtest.CRDInstallOptions{CRDs: crds, MaxTime: 3 * time.Minute})
	return err
}

func manyKinds(ctx context.Context, a arena) error {
	var crds []*apiextensionsv1.CustomResourceDefinition
	for i := range 300 {
		crds = append(crds, testcluster.CRD(fmt.Sprintf("group%d.example.com/v1", i%30), fmt.Sprint("Kind", i)))
	}
	var requests atomic.Int64
	through, err := a.proxy(ctx, "distant", func(http.ResponseWriter) bool {
		requests.Add(1)
		time.Sleep(50 * time.Millisecond)
		return true
	})
	err = errors.Join(err, a.install(crds...))
	var namespaces []string
	for i := range 10 {
		namespaces = append(namespaces, fmt.Sprint("team-", i))
		err = errors.Join(err, a.configMaps(ctx, namespaces[i], 10, 256, map[string]string{"kubesweep.io/expires": "2020-01-01"}))
	}
	if err != nil {
		return err
	}
	for _, in := range []string{namespaces[0], strings.Join(namespaces, ",")} {
		for _, c := range []contender{{"orphan-scan", "--min-age=0"}, {"janitor", "--resources=cm", "--guard-cascade", "--dry-run"}} {
			if err := a.race(ctx, race{objects: 100, contenders: []contender{append(c, "-n", in, through)}, after: nothing}); err != nil {
				return err
			}
			fmt.Println("  requests in a run:", requests.Swap(0)/int64(a.rounds))
		}
	}
	return nil
}

func largeObjects(ctx context.Context, a arena) error {
	const n, size = 1000, 200_000
	if err := errors.Join(a.install(testcluster.CRD("example.com/v1", "Widget")), a.configMaps(ctx, namespace, 10, 256, nil)); err != nil {
		return err
	}
	a.rounds = 1
	for _, shape := range []func(*unstructured.Unstructured){
		func(o *unstructured.Unstructured) {
			o.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
			o.SetAnnotations(map[string]string{"note": strings.Repeat("word ", size/5)})
		},
		func(o *unstructured.Unstructured) { o.Object["spec"] = strings.Repeat("word ", size/5) },
		func(o *unstructured.Unstructured) { o.Object["spec"] = strings.Repeat("a.", size/2) },
	} {
		object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Widget"}}
		object.SetNamespace(namespace)
		object.SetGenerateName("large-")
		shape(object)
		err := inParallel(ctx, n, func(ctx context.Context, _ int) error { return a.client.Create(ctx, object.DeepCopy()) })
		if err == nil {
			err = a.race(ctx, race{objects: n, after: nothing, contenders: []contender{{"janitor", "-n", namespace}, {"orphan-scan", "-n", namespace, "--min-age=0"}}})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func deepTree(ctx context.Context, a arena) error {
	if err := a.expired(1)(ctx); err != nil {
		return err
	}
	last := &corev1.ConfigMap{}
	if err := a.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "cm-000000"}, last); err != nil {
		return err
	}
	for depth := 1; depth <= 4000; depth++ {
		owner := metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: last.Name, UID: last.UID}
		last = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("link-", depth), OwnerReferences: []metav1.OwnerReference{owner}}}
		err := a.client.Create(ctx, last)
		if err == nil && depth%2000 == 0 {
			err = a.race(ctx, race{objects: depth, after: nothing, contenders: []contender{janitor("--dry-run", "--tree", "-o", "json")}})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
