# liballhands with its header, Fortran module and package files; the command's manual; the docs and the examples.

DOCS = $(DESTDIR)$(PREFIX)/share/doc/allhands

.PHONY: install-library

install: install-library

install-library: all
	capi/install "$(RELEASE)" "$(DESTDIR)$(PREFIX)" "$(STAGED_LIBDIR)"
	umask 022 && "$(RELEASE)/allhands" manual "$(DESTDIR)$(PREFIX)/share"
	install -D -m 644 -t "$(DOCS)" LICENSE-* README.md
	@for file in $(wildcard docs/*.md docs/plots/*.svg $(foreach kind,rs c cpp h hpp f90 py txt,examples/*.$(kind) examples/*/*.$(kind))); do \
	    install -D -m 644 "$$file" "$(DOCS)/$$file" || exit; \
	done
