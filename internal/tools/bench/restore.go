package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func restoring(ctx context.Context, a arena) error {
	const small = 3000
	empty := func(ctx context.Context) error {
		return a.client.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(namespace))
	}
	manifest := filepath.Join(a.programs, "configmaps.json")
	for _, backup := range []struct{ objects, size int }{{small, 2 * kiB}, {375, 200 * kiB}, {1500, 200 * kiB}} {
		n, folder := backup.objects, filepath.Join(a.programs, fmt.Sprint("restore-", backup.objects))
		if err := a.configMaps(ctx, namespace, n, backup.size, map[string]string{"kubesweep.io/expires": "2020-01-01"}); err != nil {
			return err
		}
		all := race{objects: n, before: empty, after: a.left(n), contenders: []contender{{"kubesweep", "restore", folder}}}
		if n == small {
			all.contenders = append(all.contenders, contender{"kubectl", "create", "-f", manifest})
			if err := a.export(ctx, manifest); err != nil {
				return err
			}
		} else {
			a.rounds = 1
		}
		if _, err := a.measure(ctx, janitor("--backup", folder)); err != nil {
			return err
		}
		one := race{objects: 1, before: empty, after: a.left(1), contenders: []contender{{"kubesweep", "restore", folder, "cm/cm-000300"}}}
		for _, r := range []race{all, one} {
			if err := a.race(ctx, r); err != nil {
				return err
			}
		}
		if err := empty(ctx); err != nil {
			return err
		}
	}
	return nil
}

// export writes the ConfigMaps as a manifest, in JSON, which kubectl reads fastest.
func (a arena) export(ctx context.Context, path string) error {
	list := corev1.ConfigMapList{}
	if err := a.client.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return err
	}
	list.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "List"}
	for i, item := range list.Items {
		list.Items[i].TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}
		list.Items[i].ObjectMeta = metav1.ObjectMeta{Namespace: item.Namespace, Name: item.Name, Labels: item.Labels}
	}
	data, err := json.Marshal(list)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}
