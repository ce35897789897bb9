package cleanup

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// IsKeepMark reports whether a label or an annotation may protect its object. It is for metadata
// that is not in a cluster, such as a manifest's; [HasKeepMark] has the last word.
func IsKeepMark(key, value string) bool {
	metadata := map[string]string{key: value}
	return keepMarkOn(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: metadata, Annotations: metadata}}, nil) != ""
}
