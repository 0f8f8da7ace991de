# Every target installs what it lacks, through scripts/install.
export CGO_ENABLED := 0
# gRPC's pages of traces bring in templates, with which the linker keeps every exported method.
# Google's storage client is used over HTTP, and so does without its modules for gRPC.
export GOFLAGS := $(shell go env GOFLAGS) -tags=grpcnotrace,disable_grpc_modules

REGISTRY ?= localhost/howdah
TAG ?= dev
ARCHS ?= amd64 arm64
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo dev)
RUN ?=
SKIP ?=
ROW ?=
SEEDS ?= 1000000
FIRST ?= 0
FAULTS ?= 300
SEED ?= 2
RUNS ?= 5
PATRONI_RUNS ?= $(RUNS)
MEMBERS ?= 3
STRAIN ?=
FAULT ?=
SYSTEM ?=

RELEASE = REGISTRY='$(REGISTRY)' TAG='$(TAG)' ARCHS='$(ARCHS)' VERSION='$(VERSION)' scripts/release
LONG := go test -count=1 -v -timeout 3h

.PHONY: build images dist generate lint unit test race e2e demo demo-kube demo-local simulate chaos bench bench-kube bench-fleet bench-backup

build:
	go build -o bin/ ./cmd/...

images:
	$(RELEASE) images

dist:
	$(RELEASE) archives

generate:
	go generate ./...
	scripts/manifests

# The linter's cache holds findings by absolute path, so checkouts cannot share one.
lint:
	scripts/install lint
	test -z "$$(gofmt -l . | tee /dev/stderr)"
	go vet -tags e2e,bench ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/out/lint-cache /opt/howdah/lint/bin/golangci-lint run --timeout 30m

# What needs no server and no root.
unit:
	go test -short ./...

test:
	scripts/test

race:
	scripts/test race

# picks is not empty if RUN names a test in a directory, or names none.
picks = $(if $(RUN),$(shell grep -rlE '^func ($(RUN))\(t \*testing\.T\)' $(1)),all)

e2e:
	@test -n "$(call picks,test/e2e test/patroni)" || { echo "no end-to-end test is named $(RUN)" >&2; exit 1; }
ifneq ($(call picks,test/patroni),)
	@test "$$(id -u)" = 0 || { echo "network namespaces need root" >&2; exit 1; }
	scripts/install postgres lab haproxy patroni
	go test -count=1 -v -parallel 3 -timeout 20m -tags e2e ./test/patroni -run '^($(or $(RUN),Test.*))$$'
endif
ifneq ($(call picks,test/e2e),)
	scripts/on-rig test ./test/e2e -test.run '^($(or $(RUN),Test.*))$$$(if $(ROW),/($(ROW)))' -test.skip '^($(SKIP))$$'
endif

demo:
	@if why=$$(scripts/on-rig check); then $(MAKE) demo-kube; else echo "Running without Kubernetes, because $$why."; $(MAKE) demo-local; fi

demo-kube:
	scripts/on-rig run ./test/demo kube

demo-local: build
	scripts/install postgres
	go run ./test/demo local

simulate:
	$(LONG) ./test/simulate -run 'TestSimulate$$' -first $(FIRST) -seeds $(SEEDS)
	test $(SEEDS) = 1 || $(LONG) ./test/simulate -run TestEachRuleIsNeeded -rule-seeds $(SEEDS)

chaos:
	@test "$$(id -u)" = 0 || { echo "network namespaces need root" >&2; exit 1; }
	scripts/install postgres postgres18 lab
	mkdir -p out
	HOWDAH_LAB_LOGS=$(CURDIR)/out $(LONG) ./test/cluster -run TestChaos -faults $(FAULTS) -seed $(SEED)

# The calm rounds always run, since TestStrains compares the others with them.
subtests = /$(if $(STRAIN),^(calm|$(STRAIN))$$)/($(FAULT))/(?i)($(SYSTEM))

bench:
	@test "$$(id -u)" = 0 || { echo "network namespaces need root" >&2; exit 1; }
	scripts/install postgres lab patroni
	mkdir -p out
	$(LONG) -timeout 8h -tags bench ./test/bench -run '^($(or $(RUN),Test.*))$$$(subtests)' \
		-runs $(RUNS) -patroni-runs $(PATRONI_RUNS) -members $(MEMBERS) -chart $(CURDIR)/out/outages.svg

bench-kube:
	scripts/on-rig test ./test/e2e -test.run '^$$' -test.bench '$(or $(RUN),.)' -test.benchtime 1x

bench-fleet: build
	scripts/install rig
	$(LONG) -tags bench ./test/fleet

bench-backup:
	scripts/install postgres backup pgbackrest
	$(LONG) -tags bench ./test/backup -run '^($(or $(RUN),TestAgainstPgBackRest|TestGrowth))$$'
