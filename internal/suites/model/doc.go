// Package model holds the test that features are right together. Each seed draws a cluster and a
// combination of options, and plays them on a real API server with Kubernetes' own controllers.
//
//	go test ./internal/suites/model -seeds 1000 -parallel 6 -timeout 2h
package model
