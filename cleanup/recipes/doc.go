// Package recipes holds ready-made tasks, which the example programs run and importers can too.
//
// Each gives a plain [cleanup.Pipeline] or [cleanup.Sequence]. So a caller can add a step, wrap a
// predicate or set a limit before running it.
package recipes
