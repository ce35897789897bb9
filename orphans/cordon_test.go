package orphans_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cleanuptest"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
	"github.com/kubesweep/kubesweep/internal/testing/testcluster"
	"github.com/kubesweep/kubesweep/orphans"
)

func at(hour, minute int) metav1.Time {
	return metav1.Date(2026, time.March, 10, hour, minute, 0, 0, time.UTC)
}

// upgrade is a Node that a Job, which ran from 10:00 to 10:10, cordoned at 10:05.
type upgrade struct {
	node   *corev1.Node
	job    *batchv1.Job
	others []cleanup.Object
}

func upgradeJob(name string, ended batchv1.JobConditionType, end metav1.Time) *batchv1.Job {
	job := testcluster.Job("system-upgrade", name, ended, 0)
	job.UID, job.Status.StartTime = "job", new(at(10, 0))
	job.Labels = pairs{"upgrade.cattle.io/node": "server", "upgrade.cattle.io/plan": "k3s", "plan.upgrade.cattle.io/k3s": "new"}
	job.Spec.Template.Labels, job.Spec.Template.Spec.InitContainers = job.Labels, []corev1.Container{{Name: "prepare"}, {Name: "drain"}}
	for i := range job.Status.Conditions {
		job.Status.Conditions[i].LastTransitionTime = end
	}
	return job
}

func newUpgrade() *upgrade {
	return &upgrade{job: upgradeJob("apply", batchv1.JobComplete, at(10, 10)), node: &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "server", Labels: pairs{corev1.LabelHostname: "host", "role": "server", "plan.upgrade.cattle.io/k3s": "old"}},
		Spec:       corev1.NodeSpec{Unschedulable: true, Taints: []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule, TimeAdded: new(at(10, 5))}}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}}
}

func (u *upgrade) add(objects ...cleanup.Object) { u.others = append(u.others, objects...) }

func (u *upgrade) plan(hash, delay string) {
	plan := kubetest.Custom("upgrade.cattle.io/v1", "Plan", "system-upgrade", "k3s")
	plan.Object["spec"], plan.Object["status"] = map[string]any{"postCompleteDelay": delay}, map[string]any{"latestHash": hash, "applying": []any{"host"}}
	u.add(plan)
}

func (u *upgrade) drainedAt(start metav1.Time) {
	pod := testcluster.PodOf(u.job, "apply", corev1.PodSucceeded, 0)
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "drain", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{StartedAt: start}}}}
	u.add(pod)
}

func (u *upgrade) judge(t *testing.T) string {
	verdict, err := cleanuptest.Cluster{Now: at(14, 5).Time, Objects: append(u.others, u.node, u.job)}.Judge(t.Context(), orphans.StrandedCordon{}, u.node)
	require.NoError(t, err)
	return verdict.String()
}

func TestTheEvidenceForAStrandedCordon(t *testing.T) {
	for want, change := range map[string]func(*upgrade){
		`match: cordoned since 2026-03-10T10:05:00Z \(4h ago\); no Pending Pod depends on it; upgrade Job system-upgrade/apply cordoned it`: func(*upgrade) {},

		"match: .*never uncordoned":         func(u *upgrade) { u.plan("new", ""); u.drainedAt(at(10, 5)) },
		"match: .*apply cordoned it":        func(u *upgrade) { u.add(upgradeJob("earlier", batchv1.JobFailed, at(9, 0))) },
		"keep: is not cordoned":             func(u *upgrade) { u.node.Spec.Unschedulable = false },
		"keep: .*a person may have":         func(u *upgrade) { u.job.Labels["upgrade.cattle.io/node"] = "agent" },
		"keep: .*not Ready":                 func(u *upgrade) { u.node.Status.Conditions[0].Status = corev1.ConditionUnknown },
		"keep: .*next has not finished":     func(u *upgrade) { u.add(upgradeJob("next", "", at(0, 0))) },
		"keep: .*next failed":               func(u *upgrade) { u.add(upgradeJob("next", batchv1.JobFailed, at(11, 0))) },
		"keep: .*Plan .* is applying":       func(u *upgrade) { u.plan("newer", ""); u.add(upgradeJob("last", batchv1.JobComplete, at(14, 0))) },
		"match: .*and completed":            func(u *upgrade) { u.plan("new", "24h") },
		"keep: .*outside the upgrade names": func(u *upgrade) { u.job.Namespace = "tenant" },
		"keep: .*no cordon or drain step":   func(u *upgrade) { u.job.Spec.Template.Spec.InitContainers = nil },
		"keep: .*someone else cordoned it":  func(u *upgrade) { u.node.Labels["plan.upgrade.cattle.io/k3s"] = "new" },
		"keep: .*taken it out of Plan":      func(u *upgrade) { u.node.Labels["plan.upgrade.cattle.io/k3s"] = "disabled" },
		"keep: .*unrecorded.*too little":    func(u *upgrade) { u.node.Spec.Taints = nil },
		"keep: .*10:11.*cordoned after":     func(u *upgrade) { u.node.Spec.Taints[0].TimeAdded = new(at(10, 11)) },
		"keep: .*09:59.*cordoned before":    func(u *upgrade) { u.node.Spec.Taints[0].TimeAdded = new(at(9, 59)) },
		"keep: .*10:05.*cordoned before":    func(u *upgrade) { u.drainedAt(at(10, 7)) },
		"keep: .*08:00.*cordoned before": func(u *upgrade) { // the taint was removed, and came back
			u.node.ManagedFields = []metav1.ManagedFieldsEntry{{Time: new(at(8, 0)), FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:unschedulable":{}}}`)}}
		},
	} {
		u := newUpgrade()
		change(u)
		assert.Regexp(t, "^"+want, u.judge(t))
	}
}

func (u *upgrade) controller(name string, phase corev1.PodPhase, ready corev1.ConditionStatus) *corev1.Pod {
	pod := testcluster.Pod("system-upgrade", name, phase, 0)
	pod.Labels = pairs{"upgrade.cattle.io/controller": "system-upgrade-controller"}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}
	u.add(pod)
	return pod
}

func TestWhenAnUpgradeIsStalled(t *testing.T) {
	pending := func(u *upgrade) { u.controller("waits", corev1.PodPending, corev1.ConditionFalse) }
	ready := func(u *upgrade) { u.controller("runs", corev1.PodRunning, corev1.ConditionTrue) }
	crashing := func(u *upgrade) { u.controller("crashes", corev1.PodRunning, corev1.ConditionFalse) }
	jobsPod := func(u *upgrade) {
		u.controller("job", corev1.PodPending, corev1.ConditionFalse).Labels["upgrade.cattle.io/node"] = "agent"
	}
	expired := func(u *upgrade) { u.job.Labels["upgrade.cattle.io/node"] = "agent" }
	recent := func(u *upgrade) { u.node.Spec.Taints[0].TimeAdded = new(at(14, 0)) }
	failed := func(u *upgrade) { u.job = upgradeJob("apply", batchv1.JobFailed, at(14, 1)) }
	running := func(u *upgrade) { u.job = upgradeJob("apply", "", at(0, 0)) }
	paused := func(u *upgrade) { u.job.Spec.Parallelism = new(int32(0)) }

	for want, changes := range map[string][]func(*upgrade){
		`unknown: .*stalled since 2026-03-10T10:05:00Z \(4h ago\).*waits, is Pending; the Node may be half upgraded$`: {expired, pending},

		"unknown: .*no Pod of the controller":             {expired},
		"unknown: .*log of the controller, Pod .*runs":    {expired, ready},
		"unknown: .*stalled since .*14:00.*is not ready":  {expired, recent, crashing},
		"unknown: .*stalled since .*14:01.*apply failed":  {failed, pending},
		"unknown: .*no Job is at work on it.* is Pending": {running, paused, pending},
		"keep: .*under way: Plan":                         {expired, recent, pending, ready},
		"keep: .*is applying":                             {expired, recent, jobsPod},
		"keep: .*under way: Job":                          {running, pending},
		"keep: .*apply failed":                            {failed, ready},
		"match: .*never uncordoned":                       {pending},
	} {
		u := newUpgrade()
		u.plan("new", "")
		for _, change := range changes {
			change(u)
		}
		assert.Regexp(t, "^"+want, u.judge(t))
	}
}

func TestACordonThatAnotherProgramHoldsStays(t *testing.T) {
	const mco = "machineconfiguration.openshift.io/"
	for _, c := range []struct {
		annotations pairs
		taint, want string
	}{
		{annotations: pairs{"weave.works/kured-reboot-in-progress": "2026-03-10T11:00:00Z"}, want: "^keep: .*; kured holds the cordon, as the annotation weave.works/kured-reboot-in-progress shows$"},
		{annotations: pairs{"harvesterhci.io/maintain-status": "completed"}, want: "^keep: .*Harvester"},
		{annotations: pairs{"harvesterhci.io/drain-requested": "true"}, want: "^keep: .*Harvester"},
		{annotations: pairs{mco + "state": "Working"}, want: "^keep: .*Machine Config.*/state"},
		{annotations: pairs{mco + "state": "Done", mco + "currentConfig": "a", mco + "desiredConfig": "b"}, want: "^keep: .*/desiredConfig"},
		{annotations: pairs{mco + "state": "Done", mco + "desiredDrain": "drain-a"}, want: "^keep: .*/desiredDrain"},
		{taint: "ToBeDeletedByClusterAutoscaler", want: "^keep: .*cluster-autoscaler holds"},
		{taint: "karpenter.sh/disrupted", want: "^keep: .*Karpenter holds"},
		{taint: "medik8s.io/drain", want: "^keep: .*maintenance tool holds the cordon, as the taint medik8s.io/drain"},

		{annotations: pairs{"weave.works/kured-most-recent-reboot-needed": "2026-01-01T00:00:00Z"}, want: "^match"},
		{annotations: pairs{mco + "state": "Done", mco + "currentConfig": "a", mco + "desiredConfig": "a", mco + "desiredDrain": "uncordon-a"}, want: "^match"},
		{taint: "DeletionCandidateOfClusterAutoscaler", want: "^match"},
	} {
		u := newUpgrade()
		u.node.Annotations = c.annotations
		if c.taint != "" {
			u.node.Spec.Taints = append(u.node.Spec.Taints, corev1.Taint{Key: c.taint, Effect: corev1.TaintEffectNoSchedule})
		}
		assert.Regexp(t, c.want, u.judge(t))
	}
}

func TestWhichPodsHaveNowhereElseToGo(t *testing.T) {
	u := newUpgrade()
	u.node.Spec.Taints = append(u.node.Spec.Taints, corev1.Taint{Key: "server", Effect: corev1.TaintEffectNoSchedule})
	u.add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "agent", Labels: pairs{"role": "agent"}}})
	needsServer, tolerant := pairs{"role": "server"}, []corev1.Toleration{{Key: "server", Operator: corev1.TolerationOpExists}}
	for name, spec := range map[string]corev1.PodSpec{
		"blocked":          {NodeSelector: needsServer, Tolerations: tolerant},
		"fits-the-agent":   {Tolerations: tolerant},
		"fits-nowhere":     {NodeSelector: pairs{"role": "gpu"}, Tolerations: tolerant},
		"intolerant":       {NodeSelector: needsServer},
		"ignores-a-cordon": {NodeSelector: needsServer, Tolerations: []corev1.Toleration{{Operator: corev1.TolerationOpExists}}},
		"placed":           {NodeSelector: needsServer, Tolerations: tolerant, NodeName: "server"},
		"gated":            {NodeSelector: needsServer, Tolerations: tolerant, SchedulingGates: []corev1.PodSchedulingGate{{Name: "queue"}}},
	} {
		u.add(&corev1.Pod{ObjectMeta: kubetest.Meta("kube-system", name), Spec: spec, Status: corev1.PodStatus{Phase: corev1.PodPending}})
	}
	assert.Contains(t, u.judge(t), "; Pending with nowhere else to go: kube-system/blocked; ")
}
