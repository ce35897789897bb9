# The Kubernetes version that tests and benchmarks run against, such as 1.25 or 1.31.4.
export KUBE_VERSION ?=

GOLANGCI_LINT ?= golangci-lint
# Each package starts its own control plane, so few run at once. Their tests mostly wait for it.
# Vetting is left to lint.
TEST_FLAGS ?= -race -vet=off -p 2 -parallel 6 -timeout 20m

.PHONY: test lint bench apidiff newest-client outside

test: ## Run all tests but the end-to-end ones
	go test $(TEST_FLAGS) ./...

# These are the settings of e2e and outside, so that the three compile Kubernetes once between them.
lint: export CGO_ENABLED = 0
lint: export GOFLAGS := $(shell go env GOFLAGS) -trimpath
lint:
	go vet -tags e2e,outside ./...
	$(GOLANGCI_LINT) run
	go mod tidy -diff

bench: ## Race against a bare client-go loop and kubectl; BENCH_FLAGS='-only scan' picks scenarios
	go run ./internal/tools/bench $(BENCH_FLAGS)

apidiff: ## Fail if the exported API has broken since the last release, or since commit BASE
	.ci/apidiff '$(BASE)'

newest-client: ## Compile everything against client-go v0.37
	.ci/newest-client

outside: ## Use the committed module from other modules, as its users do
	go test -tags outside -count 1 -timeout 15m ./internal/suites/outside

include internal/suites/e2e/e2e.mk
