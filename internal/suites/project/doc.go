// Package project holds the tests of the project as a whole: its layout and imports, the Go in its
// docs, and the programs' flags and JSON fields, which must keep working from release to release.
//
// After adding a flag or a field, record it with:
//
//	go test ./internal/suites/project -update
package project
