"""Spack's package for allhands, which builds the source tarball of `make dist`."""

from pathlib import Path

from spack.package import depends_on, license, requires, variant, version
from spack_repo.builtin.build_systems.makefile import MakefilePackage


class Allhands(MakefilePackage):  # type: ignore[misc]
    """Collectives and one-sided transport for HPC codes, with a layer that serves unchanged MPI programs."""

    # The tarball holds every crate, so the build needs no network.
    url = (Path.cwd() / "allhands-0.1.0-source.tar.gz").as_uri()
    manual_download = True

    license("MIT OR Apache-2.0")

    version("0.1.0")

    variant("fortran", default=True, description="Compile the Fortran module")
    variant("mpi", default=False, description="Build the layer for an MPI")
    variant("ofi", default=True, description="Reach other nodes through libfabric")
    variant("verbs", default=False, description="Reach other nodes through verbs")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("fortran", type="build", when="+fortran")
    depends_on("binutils", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("rust@1.89:", type="build")
    depends_on("hwloc@2.1:2")
    depends_on("mpi", when="+mpi")
    # These are opened at run time, through the run paths that Spack gives to what it links.
    depends_on("libfabric", when="+ofi")
    depends_on("rdma-core", when="+verbs")

    @property
    def install_targets(self) -> list[str]:
        spec = self.spec
        return [
            "install",
            f"PREFIX={self.prefix}",
            "LIBDIR=lib",
            f"FC={self['fortran'].fortran if spec.satisfies('+fortran') else ''}",
            f"MPICC={spec['mpi'].mpicc if spec.satisfies('+mpi') else ''}",
        ]
