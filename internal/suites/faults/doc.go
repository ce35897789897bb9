// Package faults runs every kind of pipeline against a real API server through a proxy that
// injects faults, while a second client changes the objects, and checks the server's final state.
//
// It holds only tests. A schedule is fixed by its seed, though the order of concurrent requests is not:
//
//	go test ./internal/suites/faults -schedules 1000 -timeout 1h
//	go test ./internal/suites/faults -schedules 1 -seed 412
package faults
