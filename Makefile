CARGO ?= cargo
SCRIPTS := $(wildcard .ci/*) $(wildcard fixtures/*.sh benches/*.sh)
TEST := $(CARGO) test --locked --features real-tools --no-fail-fast

.PHONY: build demo test bench lint packages

build:
	$(CARGO) build --locked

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
	$(TEST) --tests --config 'target."cfg(unix)".runner = ".ci/as-user"'
endif

bench:
	.ci/packages demo
	$(CARGO) bench --locked --bench '*'

lint: packages
	$(CARGO) fmt --check
	rustfmt --check --edition 2024 fixtures/sample/src/main.rs
	$(CARGO) clippy --locked --all-targets --all-features -- -D warnings
	shellcheck $(SCRIPTS)

packages:
	.ci/packages test
