# liballhands_mpi.so for the MPI whose compiler is MPICC. The Rust part is the same for every MPI, and comes from `all`.
# That part is always installed, with the C sources, so that allhands-build-layer can make a layer without Rust.

.PHONY: install-mpi install-layer-sources

install: install-layer-sources

install-mpi: all
	mpi/build "$(MPICC)" "$(RELEASE)/liballhands_mpi.a" "$(STAGED_LIBDIR)/liballhands_mpi.so"

install-layer-sources: all
	packaging/install-layer-sources "$(RELEASE)" "$(DESTDIR)$(PREFIX)" "$(STAGED_LIBDIR)"
