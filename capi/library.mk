# liballhands with its header, Fortran module and package files; the command's manual; and the tarball of them all.

VERSION := $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)
DIST ?= dist
DIST_NAME := allhands-$(VERSION)-$(shell uname -m)-linux

.PHONY: install-library dist

install: install-library

install-library: all
	capi/install "$(RELEASE)" "$(DESTDIR)$(PREFIX)"
	umask 022 && "$(RELEASE)/allhands" manual "$(DESTDIR)$(PREFIX)/share"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/allhands" LICENSE-* README.md
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/allhands/docs" docs/*.md
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/allhands/docs/plots" docs/plots/*.svg
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/allhands/examples" examples/*.rs
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/allhands/examples/solver" examples/solver/*.rs
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/allhands/examples/survivor" examples/survivor/*.rs
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/allhands/examples/c" examples/c/*.c examples/c/CMakeLists.txt
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/doc/allhands/examples/fortran" examples/fortran/*.f90 examples/fortran/CMakeLists.txt

dist:
	rm -rf "$(DIST)/$(DIST_NAME)"
	$(MAKE) install DESTDIR= PREFIX="$(DIST)/$(DIST_NAME)"
	tar -C "$(DIST)" --owner=0 --group=0 --sort=name -czf "$(DIST)/$(DIST_NAME).tar.gz" $(DIST_NAME)
	rm -rf "$(DIST)/$(DIST_NAME)"
