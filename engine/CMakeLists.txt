find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED)
find_package(Torch REQUIRED GLOBAL)
find_package(ucc REQUIRED)
find_package(dnnl CONFIG QUIET GLOBAL)

# One variant of each vector kernel per instruction set that changes its speed.
add_library(millrace_highway INTERFACE)
target_link_libraries(millrace_highway INTERFACE hwy::hwy)
target_compile_definitions(millrace_highway INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2)")
# Without fused multiply-adds that the source did not ask for, the variants round alike.
target_compile_options(millrace_highway INTERFACE -ffp-contract=off)

# Link this, never torch itself: oneDNN must be loaded first. libtorch has a copy of oneDNN inside
# and exports a few of the same symbols. Bound to those, ours silently runs its slow reference code.
add_library(millrace_torch INTERFACE)
target_link_libraries(millrace_torch INTERFACE $<TARGET_NAME_IF_EXISTS:DNNL::dnnl> torch)

# All that needs no libtorch.
add_library(millrace_engine STATIC
  dataset/check.cpp
  dataset/contents.cpp
  dataset/dataset.cpp
  dataset/file_sizes.cpp
  dataset/generate.cpp
  dataset/labels.cpp
  dataset/manifest.cpp
  dataset/meta.cpp
  features/cpu/convert.cpp
  features/cpu/row_sums.cpp
  features/load.cpp
  nn/matrix_library.cpp
  nn/model_shape.cpp
  nn/safetensors.cpp
  sampling/batch.cpp
  sampling/cpu/uniform_sampler.cpp)
target_link_libraries(millrace_engine
  PUBLIC millrace_base
  PRIVATE millrace_highway nlohmann_json::nlohmann_json)

add_library(millrace_nn STATIC
  nn/autograd.cpp
  nn/cpu/activation.cpp
  nn/cpu/aggregate.cpp
  nn/cpu/context.cpp
  nn/cpu/dense.cpp
  nn/cpu/matmul.cpp
  nn/graph_sage.cpp
  nn/learner.cpp
  nn/parameters.cpp)
target_link_libraries(millrace_nn
  PUBLIC millrace_engine
  PRIVATE millrace_highway millrace_torch OpenMP::OpenMP_CXX)
if(dnnl_FOUND)
  set_source_files_properties(nn/matrix_library.cpp nn/cpu/matmul.cpp PROPERTIES
    COMPILE_DEFINITIONS MILLRACE_HAS_ONEDNN)
endif()

add_library(millrace_collective STATIC collective/cpu/ucc_collective.cpp)
target_link_libraries(millrace_collective PUBLIC millrace_base PRIVATE ucc::ucc)
