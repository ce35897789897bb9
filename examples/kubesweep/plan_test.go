package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/internal/testing/kubetest"
)

func TestAPlanIsReviewedAndThenApplied(t *testing.T) {
	t.Parallel()
	env := shared.Env(t)
	ns := env.Namespace(t)
	janitor := func(args ...string) kubetest.Result {
		return kubetest.Run(t, program(), env.Config, append([]string{"janitor", "-n", ns, "--resources=cm", "-o=json"}, args...)...)
	}
	expired, friday := labelledMap(t, env, ns, "expired", "kubesweep.io/expires", "2020-01-01"), labelledMap(t, env, ns, "friday", "kubesweep.io/ttl", "3d")
	inAWeek := "--now=" + time.Now().AddDate(0, 0, 7).Format(time.DateOnly)
	assert.Contains(t, janitor(inAWeek).Stderr, "--now is refused on a run that writes")
	plan := janitor("--dry-run", inAWeek)
	require.Equal(t, map[string]cleanup.Outcome{"expired": "planned", "friday": "planned"}, kubetest.Outcomes(plan.Entries(t)))
	unplanned := labelledMap(t, env, ns, "unplanned", "kubesweep.io/expires", "2020-01-01")

	origin, err := kubetest.Connect(t, env.Config).Origin(t.Context())
	require.NoError(t, err)
	for text, cause := range map[string]string{
		strings.Replace(plan.Stdout, origin.UID, "another", 1):                  "it was made on another cluster",
		strings.Replace(plan.Stdout, `"dryRun": true`, `"dryRun": false`, 1):    "not the report of a dry run",
		strings.Replace(plan.Stdout, `"`+string(expired.GetUID())+`"`, `""`, 1): "entry 1 lacks",
		plan.Stdout[:len(plan.Stdout)/2]:                                        "not a plan in JSON",
		"{}":                                                                    "it has no entries",
	} {
		refused := janitor("--plan", kubetest.File(t, text))
		assert.Equal(t, 2, refused.Code)
		assert.Contains(t, refused.Stderr, cause)
	}
	env.AssertKept(t, expired)

	applied := janitor("--plan", kubetest.File(t, "\ufeff"+strings.ReplaceAll(plan.Stdout, "\n", "\r\n")))

	assert.Zero(t, applied.Code, applied.Stderr)
	assert.Equal(t, map[string]cleanup.Outcome{"expired": "deleted", "friday": "kept", "unplanned": "kept"}, kubetest.Outcomes(applied.Entries(t)))
	env.AssertKept(t, friday, unplanned)
}
