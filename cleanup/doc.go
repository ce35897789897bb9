// Package cleanup deletes Kubernetes objects through a Selector → Predicate → Deleter pipeline.
//
// # Pipelines
//
// A [Selector] finds candidates, a [Predicate] gives each a [Verdict], and a [Deleter] acts on
// those that match. Stages are plain values that hold no client, so one [Pipeline] runs against
// many clusters and states its [Permissions] without one. A [Sequence] runs pipelines in order,
// and a [Group] side by side. [Periodic] and [Watch] keep running, and a [Fleet] spans clusters.
//
// # Safety
//
// Only a Match is acted on; errors, panics and missing evidence are Unknown. Every write is
// conditional on the UID and resourceVersion that were judged, and names its [Cascade]. Keep
// marks such as [KeepMark], the [Scope] and the system namespaces are enforced by the pipeline,
// whatever its stages say, and through every cascade. An object is reported [Deleted] only when its UID no longer exists.
//
// # Your own stages
//
// [PredicateFunc] and [Typed] turn a function into a predicate. A stage that reads other objects
// declares that in its [Needs], reads through the [Pass], and shares the result as [Evidence].
// Predicates and Deleters are called from several goroutines at once.
//
// # The source
//
// The files come in four layers, and each uses only its own and those before it.
//
//  1. Values: object, resource, scope, verdict, keep, limit, permissions, errors, cluster, report*.
//  2. Stages: stage has the interfaces, pass* what a stage may read, and select_*, predicate_*
//     and delete* the built-in stages. pass_cascade says what a write takes, and delete_write sends it.
//  3. The run of one pipeline: run_*. Start at run_pipeline, then run_passes, run_decide and run_act.
//  4. Sequences of pipelines: sequence*, and stuck*, which diagnoses deletions that do not end.
package cleanup
