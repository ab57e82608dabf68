# What `./dev build --cuda` installs on top of environment.yml. A package that both files name
# comes from this one.
name: millrace
channels:
  - conda-forge
dependencies:
  - libtorch=2.10.0=cuda130_mkl*
  - cuda-version=13.0
  - cuda-nvcc=13.0
  - cuda-cudart-dev=13.0
  - cuda-cccl=13.0
  - nccl=2.29
  - ucc=1.7  # the latest that allows CUDA 13
  - ucx=1.20
  # libtorch's CMake package looks for these.
  - cuda-nvrtc-dev=13.0
  - cuda-nvtx-dev=13.0
  - libcublas-dev=13.*
  - libcufft-dev=12.*
  - libcurand-dev=10.*
  - libcusolver-dev=12.*
  - libcusparse-dev=12.*
