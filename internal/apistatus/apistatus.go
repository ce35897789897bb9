// Package apistatus interprets the API server's errors.
package apistatus

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// IsAbsent tells a missing object from a missing resource or a proxy's 404, which IsNotFound does not.
func IsAbsent(err error, name string) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == name
}
