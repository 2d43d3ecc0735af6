CARGO ?= cargo
SCRIPTS := $(wildcard .ci/*) $(wildcard fixtures/*.sh benches/*.sh tests/*.sh tests/*/*.sh)
TEST := $(CARGO) test --locked --features real-tools --no-fail-fast
EXTENSION := editors/vscode
# The suites whose results depend on who runs them.
BY_USER := agent_config:: agent_login:: container:: deciding:: drafts::beginning:: failures:: gate:: \
	jail_handed_paths:: jail_layout:: jail_lifetime:: jail_reach:: links:: \
	persistence:: posix:: recorded:: secrets:: signatures:: stand_ins:: undo:: unread::
# The mounted tests spend much of their time waiting.
export RUST_TEST_THREADS ?= 3
export RUSTDOC ?= $(CURDIR)/.ci/rustdoc

.PHONY: build deb deny extension demo test test-tools soak audit bench fuzz install-check lint packages

build:
	$(CARGO) build --locked

# A package for Debian and Ubuntu, in the target directory.
deb:
	.ci/packages deb
	$(CARGO) build --locked --release
	.ci/deb "$${CARGO_TARGET_DIR:-target}/release/holdfs" "$${CARGO_TARGET_DIR:-target}"

# Checks the licences, sources and duplicate versions of the dependencies.
deny:
	.ci/packages deny
	"$$(tests/editor/pinned.sh cargo-deny)/bin/cargo-deny" --locked check bans licenses sources

# The extension for VS Code, as $(EXTENSION)/holdfs.vsix.
extension: $(EXTENSION)/node_modules
	cd $(EXTENSION) && npm run --silent package

$(EXTENSION)/node_modules: $(EXTENSION)/package-lock.json
	cd $(EXTENSION) && npm ci --no-audit --no-fund

demo:
	.ci/packages demo
	$(CARGO) build --locked
	fixtures/demo.sh "$${CARGO_TARGET_DIR:-target}/debug/holdfs"

# Root and an ordinary user mount in different ways and meet different permission checks, so a
# run as root does both.
test: lint
	.ci/namespaces
	$(TEST)
ifeq ($(shell id -u),0)
	$(TEST) --test mounted --config 'target."cfg(unix)".runner = ".ci/as-user"' \
		-- $(BY_USER)
endif

# The tests that `make test` ignores, because they need large programs.
test-tools:
	.ci/packages tools
	$(MAKE) extension
	$(TEST) --test mounted -- --ignored
	tests/editor/run.sh

# The model tests and the kills, for longer and with a fresh seed.
SOAK_CASES ?= 1000
SOAK_KILLS ?= 2000
ifndef SOAK_SEED
SOAK_SEED := $(shell shuf -i 1-1000000000 -n 1)
endif
soak:
	.ci/packages demo
	@echo "To replay: make soak SOAK_SEED=$(SOAK_SEED) SOAK_CASES=$(SOAK_CASES) SOAK_KILLS=$(SOAK_KILLS)"
	HOLDFS_MODEL_SEED=$(SOAK_SEED) HOLDFS_MODEL_CASES=$(SOAK_CASES) $(TEST) --test model
	HOLDFS_TEST_KILL_SEED=$(SOAK_SEED) HOLDFS_TEST_KILLS=$(SOAK_KILLS) \
		$(TEST) --test mounted -- --test-threads 4 stress::kills::

audit:
	.ci/packages audit
	.ci/namespaces
	$(TEST) --test audit -- --ignored --show-output

bench:
	.ci/packages bench
	$(CARGO) bench --locked --bench '*'

FUZZ_SECONDS ?= 600
fuzz:
	.ci/packages demo
	CARGO=$(CARGO) tests/fuzz/run.sh $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# Installs the last commit in each way that docs/install.md gives, and tries each program.
install-check:
	.ci/packages deb
	CARGO=$(CARGO) tests/install.sh $(REPOSITORY)

lint: packages
	$(CARGO) fmt --check
	rustfmt --check --edition 2024 fixtures/sample/src/main.rs
	$(CARGO) clippy --locked --all-targets --all-features -- -D warnings
	shellcheck $(SCRIPTS)
	$(MAKE) $(EXTENSION)/node_modules
	cd $(EXTENSION) && npm run --silent check
	tests/editor/lint.sh

packages:
	.ci/packages test
