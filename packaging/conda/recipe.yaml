# rattler-build build --recipe packaging/conda --channel conda-forge --output-dir FOLDER

package:
  name: allhands
  version: 0.1.0

source:
  path: ../..

build:
  number: 0
  skip: not linux
  script: build.sh

requirements:
  build:
    - ${{ compiler("c") }}
    - ${{ compiler("fortran") }}
    - ${{ stdlib("c") }}
    - rust >=1.89
    - make
    - pkg-config
  host:
    - libhwloc >=2.1
    - maturin >=1.9.4,<2
    - pip
    - python
  run:
    - python
  run_exports:
    # The C interface only grows.
    - ${{ pin_subpackage("allhands", upper_bound=None) }}

tests:
  - script:
      - allhands run -n 2 python -c "import allhands, array; allhands.init().allreduce(a := array.array('i', [1])); assert a[0] == 2"
      - $CC $PREFIX/share/doc/allhands/examples/c/solver.c $(pkg-config --cflags --libs allhands) -lm -o solver
      - allhands run -n 2 ./solver --grid 20
    requirements:
      run:
        - ${{ compiler("c") }}
        - pkg-config

about:
  summary: Collectives and one-sided transport for HPC codes
  license: MIT OR Apache-2.0
  license_file:
    - LICENSE-APACHE
    - LICENSE-MIT
