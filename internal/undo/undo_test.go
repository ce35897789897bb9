package undo_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/internal/undo"
)

var newYear = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func TestARestoresAnnotationOfVersion1IsRead(t *testing.T) {
	object := &metav1.ObjectMeta{
		Name: "web", CreationTimestamp: metav1.Now(), Labels: map[string]string{"kubesweep.io/held": "true"},
		Annotations: map[string]string{"kubesweep.io/restored": `{"version":1,"of":"Deployment/web","uid":"u","created":"2026-01-01T00:00:00Z","heldFrom":["old"]}`},
	}
	assert.True(t, undo.RestoredOf("Deployment", object).Holds("old"))
	assert.False(t, undo.RestoredOf("Deployment", object).Holds("other"))
	assert.Equal(t, newYear, undo.FirstCreated("Deployment", object))
	assert.Zero(t, undo.RestoredOf("ReplicaSet", object), "a controller has copied it")
	object.Labels = nil
	assert.False(t, undo.RestoredOf("Deployment", object).Holds("old"))
}

func TestAVolumesAnnotationOfVersion1IsReadAndNoOtherEnds(t *testing.T) {
	for text, want := range map[string]undo.Retained{
		`{"version":1,"policy":"Delete","until":"2026-01-01T00:00:00Z","run":"r","for":"u"}`: {Version: 1, Policy: "Delete", Until: newYear, Run: "r", For: "u"},
		`{"version":2,"policy":"Delete","until":"2026-01-01T00:00:00Z"}`:                     {},
		`{"version":1,"policy":"Delete"}`:                                                    {},
		`tomorrow`:                                                                           {},
	} {
		mark, retained := undo.RetainedOf(&metav1.ObjectMeta{Annotations: map[string]string{"kubesweep.io/retained": text}})
		assert.True(t, retained)
		assert.Equal(t, want, mark)
		assert.Equal(t, want.Policy != "", mark.IsOverdue(time.Now()))
	}
}
