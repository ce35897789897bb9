package main

import (
	"testing"

	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

var shared kubetest.Shared

func TestMain(m *testing.M) { shared.Main(m) }
