// Package ttl holds the predicates that ask whether an object is old enough to go.
//
// # Finished work
//
// [Finished] ages Jobs and Pods from the moment they ended, with one period each for success,
// failure and eviction. [Pending] finds the Pods that no Node has taken.
//
// # TTL labels and annotations
//
// [Marks] reads the time to live from an object's labels and annotations: kubesweep's own, or those
// of kube-janitor, Kyverno or k8s-ttl-controller.
//
// # Clocks and counts
//
// [After] runs a period [Since] creation, a status condition or a timestamp field. So it
// ages custom resources without their Go types. [KeepNewest] and [KeepOldest] retain by count in place of age.
//
// A period of zero means never; for no delay, use [cleanup.Immediately].
package ttl
