// Package rules turns a rules file into a [cleanup.Group].
//
// [Load] and [Parse] find every mistake that shows without a cluster, and name its line.
// [File.Check] finds the rest: resources that are not served, and fields that their schemas lack.
// Call it before a run, since a misspelled field under "!has" would match everything. The
// [File.Group] is an ordinary task, and [cleanup.Group.Explain] says what it makes of one object.
// Package rulestest tries a file on objects, without a cluster.
//
// The format is described in docs/rules.md, and for editors in schema.json.
//
// # The source
//
// format has the keys, and decode reads YAML into them. compile makes stages of a rule, with
// predicates, join, runs, windows and action. expression evaluates CEL; fields finds what an
// expression reads, check compares that with the shape of a schema, and absent with the objects.
package rules
