# Every target does its own set-up. `make help` lists them.
SHELL := /bin/bash
.SHELLFLAGS := -euo pipefail -c

IMAGE ?= localhost/etcd-warden:dev
PROFILE ?= release
TARGET := $(shell rustc -vV | sed -n 's/^host: //p')
BINARY = $(or $(CARGO_TARGET_DIR),target)/$(TARGET)/$(PROFILE:dev=debug)/etcd-warden

# With an explicit target the flag makes the program static, and leaves build scripts and macros alone.
export CARGO_BUILD_TARGET := $(TARGET)
export CARGO_TARGET_$(shell tr a-z- A-Z_ <<<$(TARGET))_RUSTFLAGS := -C target-feature=+crt-static
CARGO = PROTOC=$$(scripts/tool protoc) cargo
LAB_TESTS = PROTOC=$$(scripts/tool protoc) test/with-lab cargo test --locked --test lab -- --test-threads 1 --nocapture
SCRIPTS = $(shell git grep -lE '^(\#!/bin/(ba)?sh|\# shellcheck shell=)' -- .ci scripts test)

.PHONY: help build image dist demo test lint test-offline test-lab generate bench power-cuts
.PHONY: soak soak-dist soak-mutants soak-lab soak-plain soak-crashes soak-seeds

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

build: ## Build the static binary
	$(CARGO) build --locked --profile $(PROFILE)

image: build ## Write dist/image.tar, with no container engine
	mkdir -p dist
	scripts/mkimage dist/image.tar $(IMAGE) /usr/local/bin/etcd-warden $(BINARY):/usr/local/bin/etcd-warden

dist: image ## Write what a release ships to dist/
	scripts/dist $(BINARY) dist/image.tar $(IMAGE)

demo: image ## Bring up the lab, adopt its etcd and upgrade it
	test/demo $(BINARY)

test: lint test-offline test-lab ## Run every check but the slow ones

lint: ## rustfmt, clippy, shellcheck, and whether generated files are current
	cargo fmt --check
	$(CARGO) clippy --locked --all-targets -- -D warnings
	$(CARGO) clippy --locked --test lab -- -D warnings
	"$$(scripts/tool shellcheck)" -x $(SCRIPTS)
	$(CARGO) run --locked --quiet -- manifests --crds | diff -u deploy/crds.yaml - || { echo 'run `make generate`'; exit 1; }
	$(CARGO) run --locked --quiet -- manifests --reference | diff -u docs/reference.md - || { echo 'run `make generate`'; exit 1; }

test-offline: ## The tests that need no root
	$(CARGO) test --locked --lib --test cli
	test/packaging

test-lab: ## The tests on real kubelets and real etcd; ONLY=name picks some, slow ones included
	$(LAB_TESTS) $(if $(ONLY),--include-ignored $(ONLY))

power-cuts: build ## Cut a virtual machine's power in each phase of a step and a restore; ONLY=name picks some
	test/lab/vm check
	test/lab/lab tools
	test/power-cuts $(BINARY) $(ONLY)

soak: ## What is too slow for `test`: each soak-* target, and the power cuts
	$(MAKE) -j1 --keep-going soak-dist power-cuts soak-mutants soak-lab soak-plain soak-crashes soak-seeds

soak-dist: dist ## What a release ships, outside the checkout
	PROTOC=$$(scripts/tool protoc) test/dist dist

soak-mutants: ## The simulator's checker against planted bugs
	PROTOC=$$(scripts/tool protoc) test/mutants

soak-lab: ## The slow lab tests, with 30 minutes of chaos; ONLY=name picks some
	ROUNDS=20 $(LAB_TESTS) --ignored $(ONLY)

soak-plain: ## The lab's faults without the detour
	HITLESS=false $(LAB_TESTS) --include-ignored bad_revisions:: faults:: on_a_node::

soak-crashes: ## A simulated crash and a reboot after every write of a downgrade, a change of CA and a move
	EVERY_WRITE=1 $(CARGO) test --locked --lib a_crash_at_any_write_of_a -- --nocapture

soak-seeds: build ## 200,000 random simulations from a new start; START=number repeats a run, and SEEDS=number shortens it
	start=$(or $(START),$$((SRANDOM * 200000))); echo "seeds from $$start"; \
	$(BINARY) simulate test/scenarios/random.yaml --seed $$start --seeds $(or $(SEEDS),200000)

bench: ## kubeadm and etcd-warden on one lab; ONLY=rollout, upkeep, log, busy, usage, backup, drill, large, revive, single or rest picks a part
	PROTOC=$$(scripts/tool protoc) test/with-lab cargo bench --locked --bench rollout -- $(ONLY)

generate: ## Rewrite the generated files
	$(CARGO) run --locked --quiet -- manifests --crds >deploy/crds.yaml.new
	mv deploy/crds.yaml.new deploy/crds.yaml
	$(CARGO) run --locked --quiet -- manifests --reference >docs/reference.md
