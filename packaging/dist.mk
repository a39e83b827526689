# The binary tarball and the source tarball.

VERSION := $(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)
DIST ?= dist
DIST_NAME := allhands-$(VERSION)-$(shell uname -m)-linux
DIST_PROFILE := release

.PHONY: dist dist-binary dist-source

dist: dist-source dist-binary

dist-binary:
	packaging/binary-tarball "$(DIST)" $(DIST_NAME) $(DIST_PROFILE)

dist-source:
	packaging/source-tarball "$(DIST)" allhands-$(VERSION)-source
