# `./dev package` builds this. A test holds its versions to environment.yml's.
context:
  version: "0.2.0"
  variant: ${{ env.get("MILLRACE_VARIANT", default="cpu") }}
  git_url: ${{ env.get("MILLRACE_GIT_URL", default="") }}

package:
  name: millrace
  version: ${{ version }}

source:
  - if: git_url
    then:
      git: ${{ git_url }}
      rev: ${{ env.get("MILLRACE_GIT_REV", default="HEAD") }}
    else:
      path: ../..

build:
  string: ${{ variant }}_h${{ hash }}_0
  script:
    file: build.sh
    env:
      MILLRACE_CUDA: ${{ "ON" if variant == "cuda" else "OFF" }}
      MILLRACE_REVISION: ${{ env.get("MILLRACE_REVISION", default="") }}
  # The Python package has no extension, so it suits any Python.
  python:
    version_independent: true
  dynamic_linking:
    missing_dso_allowlist: [libcuda.so.1]

requirements:
  build:
    - ${{ compiler("cxx") }}
    - ${{ stdlib("c") }}
    - cmake 4.4.*
    - ninja 1.13.*
    - if: variant == "cuda"
      then: cuda-nvcc 13.0.*
  host:
    - libhwy 1.4.*
    - libboost-headers 1.91.*
    - fmt 12.1.*
    - nlohmann_json 3.12.*
    - libarrow 24.0.* *cpu
    - libparquet 24.0.*
    - libzip 1.12.*
    - libgrpc 1.78.*
    - libprotobuf 6.33.*
    - libabseil
    - openssl
    - prometheus-cpp 1.3.*
    - cpp-httplib 0.43.*
    - cli11 2.7.*
    - spdlog 1.17.*
    - sqlitecpp 3.3.*
    - yaml-cpp 0.8.*
    - python 3.12.*
    - pip
    - hatchling
    - grpcio-tools  # The one for that libprotobuf.
    - if: variant == "cuda"
      then:
        - libtorch 2.10.0.* cuda130_mkl*
        - cuda-version 13.0.*
        - cuda-cudart-dev 13.0.*
        - cuda-cccl 13.0.*
        - nccl 2.29.*
        - ucc 1.7.*
        - ucx 1.20.*
        - cuda-nvrtc-dev 13.0.*
        - cuda-nvtx-dev 13.0.*
        - libcublas-dev 13.*
        - libcufft-dev 12.*
        - libcurand-dev 10.*
        - libcusolver-dev 12.*
        - libcusparse-dev 12.*
      else:
        - libtorch 2.10.0.* cpu_mkl*
        - ucc 1.8.*
        - ucx 1.22.*
  run:
    # The libraries' own exports pin their versions, and not which of their builds to take.
    - libtorch * ${{ "cuda130_mkl*" if variant == "cuda" else "cpu_mkl*" }}
    - libarrow * *cpu
    - duckdb-cli 1.5.*
    - ${{ pin_compatible("ucc", upper_bound="x.x") }}
    - python >=3.11
    - grpcio
    - numpy >=1.26
    - pandas >=2.1
    - protobuf >=6.33
    - pyarrow
    - tqdm >=4.66
  ignore_run_exports:
    from_package: [python]

tests:
  - script:
      - millrace dataset generate graph --nodes 2000
      - millrace train graph --fanout 5 5 --hidden 16 --epochs 1 --trainers 2 --device cpu
      - python -c "import millrace; list(millrace.NeighborLoader('graph', [5], batch_size=500))"

about:
  summary: Trains graph neural networks on graphs too large for a GPU
  license: Apache-2.0
  license_file: LICENSE
