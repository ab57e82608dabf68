find_package(hwy REQUIRED)
if(MILLRACE_TORCH)
  find_package(OpenMP REQUIRED)
  find_package(Torch REQUIRED GLOBAL)
endif()
if(MILLRACE_SERVICES)
  find_package(ucc REQUIRED GLOBAL)
else()
  find_package(ucc QUIET GLOBAL)
endif()

# One variant of each vector kernel per instruction set that changes its speed. SVE's vectors cannot
# stand in arrays, so Arm uses NEON.
add_library(millrace_highway INTERFACE)
target_link_libraries(millrace_highway INTERFACE hwy::hwy)
target_compile_definitions(millrace_highway INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2|HWY_ALL_SVE)")
# Without fused multiply-adds that the source did not ask for, the variants round alike.
target_compile_options(millrace_highway INTERFACE -ffp-contract=off)

# Link this, never torch itself: libstdc++ must be loaded first, since a wheel's libtorch exports a
# std::filesystem::remove_all that crashes.
add_library(millrace_torch INTERFACE)
target_link_libraries(millrace_torch INTERFACE -lstdc++ torch)

# All that needs no libtorch. Highway's files include themselves, and so are in no unit. Nor is
# leases.cpp, which calls into the GPU code that not every program links.
set(vector_kernels dataset/feature_type.cpp features/cpu/row_sums.cpp nn/cpu/activation.cpp
  nn/cpu/kept_product.cpp nn/cpu/products.cpp nn/cpu/row_math.cpp)
set(nn_plans nn/footprint.cpp nn/layer.cpp nn/safetensors.cpp)
add_library(millrace_engine STATIC ${vector_kernels} gpu/leases.cpp)
millrace_unit(millrace_engine dataset dataset/*.cpp graph/*.cpp gpu/device.cpp EXCEPT ${vector_kernels})
millrace_unit(millrace_engine features features/*.cpp)
millrace_unit(millrace_engine sampling sampling/*.cpp sampling/cpu/*.cpp ranking/*.cpp)
millrace_unit(millrace_engine tasks tasks/*.cpp nn/models/*.cpp ${nn_plans})
target_link_libraries(millrace_engine
  PUBLIC millrace_base
  PRIVATE millrace_highway nlohmann_json::nlohmann_json)

# In no unit, so that only the programs that sum load UCC, which is slow to start.
add_library(millrace_collective STATIC collective/collective.cpp)
target_link_libraries(millrace_collective PUBLIC millrace_base)
if(ucc_FOUND)
  target_sources(millrace_collective PRIVATE collective/cpu/ucc_collective.cpp)
  target_link_libraries(millrace_collective PRIVATE ucc::ucc)
else()
  target_sources(millrace_collective PRIVATE collective/cpu/no_ucc.cpp)
endif()

# The engine's libraries call into the GPU code, and each executable names which they get:
# millrace_gpu to list GPUs or sample, and with it millrace_gpu_nn to train. The tests have a pair
# for the host.
if(NOT MILLRACE_CUDA)
  add_library(millrace_gpu OBJECT)
  millrace_unit(millrace_gpu absent */cuda/absent.cpp)
  target_link_libraries(millrace_gpu PUBLIC millrace_engine)
  add_library(millrace_gpu_nn INTERFACE)
endif()

if(NOT MILLRACE_TORCH)
  return()
endif()

add_library(millrace_nn STATIC)
millrace_unit(millrace_nn models nn/*.cpp EXCEPT ${nn_plans})
millrace_unit(millrace_nn operations nn/cpu/*.cpp EXCEPT ${vector_kernels})
target_link_libraries(millrace_nn
  PUBLIC millrace_engine
  PRIVATE millrace_torch OpenMP::OpenMP_CXX)

if(NOT MILLRACE_CUDA)
  return()
endif()

if(NOT TARGET torch_cuda)
  message(FATAL_ERROR "MILLRACE_CUDA needs a libtorch with CUDA, and ${Torch_DIR} has none.")
endif()
# A PyTorch wheel has NCCL beside it, and must run with that copy.
set(wheel_nccl ${TORCH_INSTALL_PREFIX}/../nvidia/nccl)
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${wheel_nccl}/include ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
find_library(NCCL_LIBRARY NAMES libnccl.so.2 nccl HINTS ${wheel_nccl}/lib ${CUDAToolkit_LIBRARY_DIR}
  REQUIRED)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda;--expt-relaxed-constexpr;-lineinfo>")
# With the pinned nvcc, a kernel that spills registers fails the build.
if(MILLRACE_TESTS AND MILLRACE_SERVICES)
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-Xptxas=--warn-on-spills,--warning-as-error>")
endif()

add_library(millrace_gpu OBJECT gpu/cuda/runtime.cpp gpu/memory.cpp sampling/cuda/sampler.cu
  sampling/cuda/timed_sampler.cu)
target_link_libraries(millrace_gpu PUBLIC millrace_engine CUDA::cudart ${CMAKE_DL_LIBS})

# What is the same on a GPU and on the tests' host.
add_library(millrace_gpu_trainer OBJECT)
millrace_unit(millrace_gpu_trainer gpu features/cuda/gpu_store.cpp nn/cuda/backend.cpp nn/cuda/context.cpp)
target_link_libraries(millrace_gpu_trainer PUBLIC millrace_nn PRIVATE millrace_torch)

add_library(millrace_gpu_nn OBJECT collective/cuda/nccl_collective.cpp)
millrace_unit(millrace_gpu_nn kernels features/cuda/*.cu nn/cuda/*.cu)
target_include_directories(millrace_gpu_nn SYSTEM BEFORE PRIVATE ${NCCL_INCLUDE_DIR})
target_link_libraries(millrace_gpu_nn
  PUBLIC millrace_collective CUDA::cudart ${NCCL_LIBRARY}
  INTERFACE millrace_gpu_trainer $<TARGET_OBJECTS:millrace_gpu_trainer>)
