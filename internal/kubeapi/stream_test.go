package kubeapi

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
)

func configMapsInProtobuf(t testing.TB, n int, change func(*corev1.ConfigMapList)) []byte {
	list := &corev1.ConfigMapList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMapList"}}
	for i := range n {
		name := fmt.Sprint("cm-", i)
		list.Items = append(list.Items, corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: name, ManagedFields: []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(`{"f:` + name + `":{}}`)}}},
			BinaryData: map[string][]byte{"name": []byte(name)},
		})
	}
	change(list)
	body, err := runtime.Encode(protobuf.NewSerializer(nil, nil), list)
	require.NoError(t, err)
	return body
}

func streamed(list []byte) (objects []Object, unread int, complete bool) {
	source := bytes.NewReader(list)
	body := bufio.NewReader(source)
	complete = decodeStream(wholeConfigMaps(), body, func(page Page) bool {
		objects = append(objects, page.Objects...)
		return true
	})
	return objects, source.Len() + body.Buffered(), complete
}

func wholeConfigMaps() Listing {
	return Listing{Resource: &Resource{Version: "v1", Kind: "ConfigMap", Plural: "configmaps"}, Whole: true}
}

func TestAStreamHasWhatClientGoDecodes(t *testing.T) {
	list := configMapsInProtobuf(t, 2*streamPage+1, func(*corev1.ConfigMapList) {})
	page, err := decodePage(wholeConfigMaps().Resource, true, list)
	require.NoError(t, err)

	objects, _, complete := streamed(list)

	assert.True(t, complete)
	assert.Equal(t, page.Objects, objects)
}

func TestAStreamOfSomethingElseIsNotComplete(t *testing.T) {
	for name, change := range map[string]func(*corev1.ConfigMapList){
		"another kind":      func(list *corev1.ConfigMapList) { list.Kind = "SecretList" },
		"only a page":       func(list *corev1.ConfigMapList) { list.Continue = "more" },
		"a nameless object": func(list *corev1.ConfigMapList) { list.Items[1].Name = "" },
	} {
		_, _, complete := streamed(configMapsInProtobuf(t, 3, change))
		assert.False(t, complete, name)
	}
}

func TestAStreamThatIsDroppedDoesNotWaitForItsRest(t *testing.T) {
	list := configMapsInProtobuf(t, 4*streamPage, func(*corev1.ConfigMapList) {})
	silent, server := io.Pipe()
	body, pages := bufio.NewReader(io.MultiReader(bytes.NewReader(list[:len(list)-100]), silent)), 0

	complete := decodeAhead(wholeConfigMaps(), body, func() { server.CloseWithError(context.Canceled) }, func(Page) bool {
		pages++
		return false
	})

	assert.False(t, complete)
	assert.Equal(t, 1, pages)
}

func FuzzACutStreamIsNeverComplete(f *testing.F) {
	f.Add(configMapsInProtobuf(f, 2, func(*corev1.ConfigMapList) {}))
	f.Fuzz(func(t *testing.T, list []byte) {
		if _, unread, complete := streamed(list); complete {
			_, _, complete = streamed(list[:len(list)-unread-1])
			require.False(t, complete)
		}
	})
}
