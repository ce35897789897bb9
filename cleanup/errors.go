package cleanup

import (
	"errors"
	"fmt"

	"github.com/kubesweep/kubesweep/internal/kubeapi"
)

var (
	// ErrInvalid is the error of a pipeline or sequence that cannot run as written. Nothing was written.
	ErrInvalid = errors.New("invalid cleanup")
	// ErrRefused is the error of a run that a limit, a precondition or a missing permission stopped before
	// its first write.
	ErrRefused = errors.New("refused")
	// ErrNotServed is the error of a resource that the cluster is known not to offer. An API group that is
	// down gives another error.
	ErrNotServed = kubeapi.ErrNotServed
	// ErrStillTerminating is the error of a wait that ran out.
	ErrStillTerminating = errors.New("still terminating")

	errStepNotDone = errors.New("not done")
)

// tagged is an error that errors.Is finds under a sentinel, without the sentinel's words.
type tagged struct {
	error
	sentinel error
}

func (m tagged) Unwrap() []error { return []error{m.error, m.sentinel} }

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return tagged{err, ErrInvalid}
}

func refused(err error) error { return fmt.Errorf("%w: %w", ErrRefused, err) }

// dropRefusals is for the errors of a run that has written, of which ErrRefused and ErrInvalid
// would promise too much.
func dropRefusals(errs []error) {
	for i, err := range errs {
		if errors.Is(err, ErrRefused) || errors.Is(err, ErrInvalid) {
			errs[i] = errors.New(err.Error())
		}
	}
}

// recovered runs a caller's stage, turning its panic into an error.
func recovered(stage string, call func()) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the %s panicked: %v", stage, cause)
		}
	}()
	call()
	return nil
}
