GO ?= go

# Directories with a go.mod of their own.
MODULES := . bench

GOLANGCI_VERSION := v2.16.0
GOLANGCI_DIR := $(CURDIR)/.tools/golangci-lint-$(GOLANGCI_VERSION)
GOLANGCI := $(GOLANGCI_DIR)/golangci-lint

# each runs a command in every module, and fails at the end if any run failed.
each = @status=0; for module in $(MODULES); do \
	echo "==> $@ $$module"; (cd $$module && $(1)) || status=1; \
	done; exit $$status

.PHONY: test mutants chaos bench vet lint servers linter

# Every test, with the race detector. A missing server is a failure, not a skip.
test: servers
	$(call each,LARDER_REQUIRE_SERVERS=1 $(GO) test -race -count=1 ./...)

# Removes each rule of the protocol in turn, and checks that its test fails.
mutants: servers
	$(GO) run ./internal/mutants

# Checks the promises under faults, with separate processes. For flags: make chaos ARGS=--help
chaos: servers
	$(GO) run ./internal/chaos/cmd $(ARGS)

# Times Larder beside other caches, on real Redis. For flags: make bench ARGS=-h
bench: servers
	@$(GO) -C bench run ./cmd/peers $(ARGS)

vet:
	$(call each,$(GO) vet ./...)

lint: linter
	$(call each,"$(GOLANGCI)" run --config "$(CURDIR)/.golangci.yml" ./...)

# Installs what the tests need and this machine lacks.
servers:
	@GO="$(GO)" scripts/install-test-deps.sh

linter:
	@test -x "$(GOLANGCI)" || { \
		echo "Building golangci-lint $(GOLANGCI_VERSION) into .tools/"; \
		GOBIN="$(GOLANGCI_DIR)" $(GO) install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION); }
