TAG ?= $(shell git describe --tags --always --dirty)
ARCHITECTURES ?= amd64 arm64
PROGRAMS ?= $(filter-out demo,$(notdir $(patsubst %/,%,$(dir $(wildcard examples/*/main.go)))))

.PHONY: images e2e

images: ## Build the examples and push them to REGISTRY/kubesweep/NAME:TAG
	go run ./internal/tools/images/push -registry '$(REGISTRY)' -tag '$(TAG)' -architectures '$(ARCHITECTURES)' $(addprefix ./examples/,$(PROGRAMS))

# The images are built with the same settings, so the tests and they share one build cache.
e2e: ## Run real Pods on a one-node cluster; needs Linux and root
	CGO_ENABLED=0 go test -trimpath -tags e2e -count 1 -v -timeout 9m $(E2E_FLAGS) ./internal/suites/e2e
	CGO_ENABLED=0 go test -trimpath -tags e2e -count 1 -v -timeout 9m -run RealHelm ./examples/kubesweep ./examples/image-check/command
