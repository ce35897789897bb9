# The Kubernetes version that tests and benchmarks run against, such as 1.25 or 1.31.4.
export KUBE_VERSION ?=

GOLANGCI_LINT ?= golangci-lint
# Each package starts its own control plane, so few run at once. Their tests mostly wait for it.
# Vetting is left to lint.
PACKAGES ?= ./...
RACE ?= -race
TEST_FLAGS ?= $(RACE) -vet=off -p 2 -parallel 6 -timeout 20m

CACHE := $(or $(KUBESWEEP_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/kubesweep)
# With the packaged etcd, the API server cannot answer consistent lists from its cache. ETCD=current
# builds one with which it can.
CURRENT_ETCD := $(CACHE)/etcd-$(shell awk '$$1 == "go.etcd.io/etcd/server/v3" {print $$2} $$2 == "go.etcd.io/etcd/server/v3" {print $$3}' internal/tools/etcd/go.mod)/etcd
bench: ETCD ?= current
ASSETS = $(if $(filter current,$(ETCD)),$(MAKE) --no-print-directory --silent $(CURRENT_ETCD) && KUBEBUILDER_ASSETS=$(dir $(CURRENT_ETCD)))

.PHONY: test lint bench release-check newest-client outside dist

test: ## Run all tests but the end-to-end ones
	$(ASSETS) go test $(TEST_FLAGS) $(PACKAGES)

$(CURRENT_ETCD):
	CGO_ENABLED=0 go build -C internal/tools/etcd -trimpath -o $@ .

# These are the settings of e2e and outside, so that the three compile Kubernetes once between them.
lint: export CGO_ENABLED = 0
lint: export GOFLAGS := $(shell go env GOFLAGS) -trimpath
lint:
	go vet -tags e2e,outside ./...
	$(GOLANGCI_LINT) run
	go mod tidy -diff

bench: ## Race against a bare client-go loop and kubectl; BENCH_FLAGS='-only scan' picks scenarios
	$(ASSETS) go run ./internal/tools/bench $(BENCH_FLAGS)

# Without the race detector, the oldest Kubernetes and etcd share their build with the other checks.
release-check: ## Run what is too slow for every change; its end-to-end part needs Linux and root
	CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath" $(MAKE) test KUBE_VERSION=1.25 RACE= PACKAGES='./cleanup/... ./ttl/... ./orphans/... ./examples/...'
	$(MAKE) e2e
	$(MAKE) outside

newest-client: ## Compile everything against client-go v0.37
	.ci/newest-client

outside: ## Use the committed module from other modules, as its users do
	go test -tags outside -count 1 -timeout 15m ./internal/suites/outside

GORELEASER_DIR := $(CACHE)/goreleaser
VERSION ?= $(shell git describe --tags --exact-match 2>/dev/null || echo v0.0.0-dev)

dist: ## Build the release archives of VERSION, their checksums and a krew manifest, into dist
	command -v goreleaser >/dev/null || test -x $(GORELEASER_DIR)/bin/goreleaser || \
		micromamba create --yes --quiet --prefix $(GORELEASER_DIR) --override-channels --channel conda-forge 'goreleaser=2'
	PATH="$$PATH:$(GORELEASER_DIR)/bin" VERSION='$(VERSION)' goreleaser release --snapshot --clean --parallelism 1

include internal/suites/e2e/e2e.mk
