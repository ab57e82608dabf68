# What `./dev` installs into .conda/ to build, test and lint Millrace.
name: millrace
channels:
  - conda-forge
dependencies:
  # Toolchain
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - patchelf=0.*  # for the wheel
  # Engine
  - libtorch=2.10.0=cpu_mkl*
  - libhwy=1.4
  - ucc=1.8
  - ucx=1.22
  - libboost-headers=1.91
  - fmt=12.1
  - nlohmann_json=3.12
  # Import
  - libarrow=24.0.*=*cpu
  - libparquet=24.0
  - libzip=1.12
  - duckdb-cli=1.5
  # Services and command line
  - libgrpc=1.78  # the one that Arrow is built with
  - libprotobuf=6.33
  - prometheus-cpp=1.3
  - cpp-httplib=0.43
  - cli11=2.7
  - spdlog=1.17
  - sqlitecpp=3.3
  - yaml-cpp=0.8
  # Tests and linters
  - gtest=1.17  # the one that SQLiteCpp is built with
  - clang-tools=22.1
  - clang-22=22.1  # has the built-in headers that clang-tidy needs
  - clang-format=22.1
  - python=3.12
  - pip
  - pytest=9.1
  - pytest-xdist=3.8
  - numpy=2.5
  - pyarrow-core=24.0
  - safetensors=0.8
  - prometheus_client=0.*
  - tensorboard=2.20
  - pyyaml=6.0
  - grpcio=1.78
  - protobuf=6.33
  - grpcurl=1.9
  - buf=1.66
  - ruff=0.16
  - mypy=1.20
