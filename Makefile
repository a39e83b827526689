PREFIX ?= /usr/local
# Absolute, or else under PREFIX.
LIBDIR ?= lib
DESTDIR ?=
CARGO ?= cargo
TARGETS := --workspace --bins --lib --examples
RELEASE := $(or $(CARGO_TARGET_DIR),target)/release
STAGED_LIBDIR = $(DESTDIR)$(if $(filter /%,$(firstword $(LIBDIR))),,$(PREFIX)/)$(LIBDIR)

.PHONY: all packages demo test test-cluster bench wheel install

all:
	@CARGO="$(CARGO)" packaging/needs
	$(CARGO) build --locked --release $(TARGETS)

# Only the targets that try the project out install packages.
packages:
	@ci/install-packages ci/packages

demo: packages
	@$(MAKE) --no-print-directory all
	"$(RELEASE)/allhands" run -n 4 --nodes 2 --transport ofi:tcp "$(RELEASE)/examples/solver"

test: packages
	$(CARGO) test --locked --workspace

test-cluster: packages
	@ci/install-packages ci/packages-cluster
	@$(MAKE) --no-print-directory all
	ci/test-cluster

bench: packages
	@$(MAKE) --no-print-directory all
	benches/run

wheel:
	python/wheel "$(DIST)" --release

install: all $(if $(MPICC),install-mpi)
	install -D -m 755 "$(RELEASE)/allhands" "$(DESTDIR)$(PREFIX)/bin/allhands"

include capi/library.mk mpi/layer.mk packaging/dist.mk
