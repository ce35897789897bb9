// Package backup saves objects before a pipeline deletes or patches them, and restores them.
//
// [Backup.Wrap] makes a pipeline save the very version that it judged, with all that its cascade
// takes, before each write. If that fails, the object is not touched. [Restore] brings it back, and
// [History] says what went and why.
// docs/undo.md describes the format, and what cannot be undone.
package backup
