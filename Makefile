PREFIX ?= /usr/local
DESTDIR ?=
CARGO ?= cargo
RELEASE := $(or $(CARGO_TARGET_DIR),target)/release

.PHONY: all packages demo test test-cluster bench wheel install

all: packages
	$(CARGO) build --release --workspace --bins --lib --examples

packages:
	@ci/install-packages ci/packages

demo: all
	$(RELEASE)/allhands run -n 4 --nodes 2 --transport ofi:tcp $(RELEASE)/examples/solver

test: packages
	$(CARGO) test --workspace

test-cluster: all
	@ci/install-packages ci/packages-cluster
	ci/test-cluster

bench: all
	benches/run

wheel:
	python/wheel dist --release

install: all $(if $(MPICC),install-mpi)
	install -D -m 755 $(RELEASE)/allhands "$(DESTDIR)$(PREFIX)/bin/allhands"

-include capi/library.mk mpi/layer.mk
