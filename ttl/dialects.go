package ttl

import (
	"errors"
	"regexp"
	"strings"
	"time"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

// Dialect is one tool's TTL labels and annotations. The tools disagree, so each key is read by its
// own tool's rules. A value that the tool itself would misread is Unknown.
type Dialect string

const (
	// Kubesweep is kubesweep.io/ttl, kubesweep.io/expires and kubesweep.io/renewed-at, each as a
	// label or an annotation. The first takes what [ParseDuration] does, where 0s means now, and the
	// others a date or an RFC 3339 time. The first two also take "forever".
	Kubesweep Dialect = "kubesweep"
	// KubeJanitor is the annotations janitor/ttl, where zero means never, and janitor/expires.
	// Either one running out is enough.
	KubeJanitor Dialect = "kube-janitor"
	// Kyverno is the label cleanup.kyverno.io/ttl, where zero means now. The annotation
	// cleanup.kyverno.io/propagation-policy chooses the cascade.
	Kyverno Dialect = "kyverno"
	// TTLController is the annotations k8s-ttl-controller.twin.sh/ttl, where zero means now, and
	// k8s-ttl-controller.twin.sh/refreshed-at.
	TTLController Dialect = "k8s-ttl-controller"
)

// lifetime is what one label or annotation says: never, at a time, or else after a period.
type lifetime struct {
	forever bool
	until   time.Time
	period  time.Duration
}

// grammar is how a dialect is read.
type grammar struct {
	readsLabels, readsAnnotations bool
	// expiries are the keys that give a TTL or a date.
	expiries []keySyntax
	// renewal is the key that restarts a TTL. It can only make the start later, unless renewalReplaces.
	renewal         keySyntax
	renewalReplaces bool
	// eitherSuffices lets the key that expires first decide, and not the last.
	eitherSuffices bool
	emptyIsAbsent  bool
	// cascadeKey is the annotation in which an object asks the tool for a propagation policy.
	cascadeKey string
}

type keySyntax struct {
	key   string
	parse func(string) (lifetime, error)
}

var grammars = map[Dialect]*grammar{
	Kubesweep: {
		readsLabels: true, readsAnnotations: true,
		expiries: []keySyntax{{"kubesweep.io/ttl", orForever(ownPeriod)}, {"kubesweep.io/expires", orForever(ownDate)}},
		renewal:  keySyntax{"kubesweep.io/renewed-at", ownDate},
	},
	KubeJanitor: {
		readsAnnotations: true, eitherSuffices: true, emptyIsAbsent: true,
		expiries: []keySyntax{{"janitor/ttl", janitorPeriod}, {"janitor/expires", janitorDate}},
	},
	Kyverno: {
		readsLabels: true, cascadeKey: "cleanup.kyverno.io/propagation-policy",
		expiries: []keySyntax{{"cleanup.kyverno.io/ttl", kyvernoLifetime}},
	},
	TTLController: {
		readsAnnotations: true,
		expiries:         []keySyntax{{"k8s-ttl-controller.twin.sh/ttl", controllerPeriod}},
		renewal:          keySyntax{"k8s-ttl-controller.twin.sh/refreshed-at", controllerDate}, renewalReplaces: true,
	},
}

func forPeriod(period time.Duration, err error) (lifetime, error) {
	return lifetime{period: period}, err
}

func untilTime(at time.Time, err error) (lifetime, error) { return lifetime{until: at}, err }

func orForever(parse func(string) (lifetime, error)) func(string) (lifetime, error) {
	return func(text string) (lifetime, error) {
		if word := strings.TrimSpace(text); strings.EqualFold(word, "forever") || strings.EqualFold(word, "never") {
			return lifetime{forever: true}, nil
		}
		return parse(text)
	}
}

func ownPeriod(text string) (lifetime, error) {
	if strings.TrimLeft(strings.TrimSpace(text), "+-") == "0" {
		return lifetime{}, errors.New("a bare 0 could mean now or never: use 0s or forever")
	}
	period, err := ParseDuration(text)
	if err != nil {
		if _, notDate := ParseDate(text); notDate == nil {
			err = errors.New("a date belongs in kubesweep.io/expires")
		}
	}
	return forPeriod(period, err)
}

func ownDate(text string) (lifetime, error) { return untilTime(ParseDate(text)) }

var janitorDuration = regexp.MustCompile(`^\d+[smhdw]$`)

func janitorPeriod(text string) (lifetime, error) {
	if strings.EqualFold(text, "forever") {
		return lifetime{forever: true}, nil
	}
	if !janitorDuration.MatchString(text) {
		return lifetime{}, errors.New("kube-janitor takes a whole number and one of s, m, h, d and w, or forever")
	}
	period, err := ParseDuration(text)
	return lifetime{period: period, forever: period == 0}, err
}

func janitorDate(text string) (lifetime, error) {
	return untilTime(kubeapi.ParseAs(text, "2026-01-02, 2026-01-02T15:04 or 2026-01-02T15:04:05Z", "2006-1-2T15:4:5Z", "2006-1-2T15:4", "2006-1-2"))
}

// kyvernoDuration is what Kyverno reads correctly beyond Go's own durations.
var kyvernoDuration = regexp.MustCompile(`^(\d+[a-zA-Z]+)+$`)

func kyvernoLifetime(text string) (lifetime, error) {
	if _, err := time.ParseDuration(text); err == nil || kyvernoDuration.MatchString(text) {
		return forPeriod(ParseDuration(text))
	}
	if strings.Contains(text, "-") {
		return untilTime(kubeapi.ParseAs(text, "2026-01-02 or 2026-01-02T150405Z", kubeapi.LabelTime, time.DateOnly))
	}
	return lifetime{}, errors.New("not a value that Kyverno reads as it is written: use whole numbers, as in 36h or 1d12h, or a date")
}

var controllerDuration = regexp.MustCompile(`^[+-]?(0|([\d.]+(ns|us|µs|μs|ms|s|m|h|d|w))+)$`)

func controllerPeriod(text string) (lifetime, error) {
	if !controllerDuration.MatchString(text) {
		return lifetime{}, errors.New("k8s-ttl-controller takes a Go duration, with d and w, such as 1d12h")
	}
	return forPeriod(ParseDuration(text))
}

func controllerDate(text string) (lifetime, error) {
	return untilTime(kubeapi.ParseAs(text, "2026-01-02T15:04:05Z", time.RFC3339))
}
