// Package e2e holds the tests that run the example programs in real Pods. They have the build tag
// e2e; run them with "make e2e".
package e2e
