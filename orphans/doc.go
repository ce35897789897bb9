// Package orphans holds the predicates that ask whether an object's owner or user is gone.
//
// # What is proven
//
// [OwnersGone], [JobGone] and [CounterpartGone] match only once a live read has shown the other
// object to be absent. "I could not see it" is never "it is gone": a read that is forbidden, cut
// short or aimed at a resource that is not served makes the verdict Unknown. [LonghornNodes] is
// a complete pipeline built on this.
//
// # What is only likely
//
// [Unreferenced] finds the ConfigMaps, Secrets, claims and ServiceAccounts that nothing in the
// API names. It grades each, matches only the proven unless asked, and keeps as doubtful those that a program may read by a name or label
// of its own. [NoVolume] keeps the claims that hold data.
//
// [Leftover] grades other kinds in the same way: bindings, Services, autoscalers, webhooks, volumes
// and more that have lost what they were for.
//
// [StrandedCordon] weighs whether system-upgrade-controller left a Node cordoned, and says which
// Pods wait for that Node. [Uncordon] lifts the cordon.
package orphans
