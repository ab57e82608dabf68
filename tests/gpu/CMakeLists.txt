# One set of tests, linked twice: to CUDA, where they skip without a GPU, and to a runtime that the
# host plays, with the same kernels compiled by the C++ compiler.

add_library(millrace_gpu_cases OBJECT)
millrace_unit(millrace_gpu_cases gpu learner_test.cpp ops_test.cpp sampler_test.cpp)
target_link_libraries(millrace_gpu_cases PUBLIC millrace_test_support millrace_nn millrace_torch)

# Apart, because these fork, which a process cannot do once it has used CUDA.
add_library(millrace_gpu_job_cases OBJECT jobs_test.cpp)
target_link_libraries(millrace_gpu_job_cases PUBLIC millrace_test_support millrace_local_job)

millrace_test(gpu_tests LIBRARIES millrace_gpu_cases millrace_gpu millrace_gpu_nn)
millrace_test(gpu_job_tests
  SOURCES nccl_test.cpp
  LIBRARIES millrace_gpu_job_cases millrace_collective_cases millrace_gpu millrace_gpu_nn)

add_library(millrace_host_kernels INTERFACE)
target_include_directories(millrace_host_kernels SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
target_compile_definitions(millrace_host_kernels INTERFACE MILLRACE_HOST_LAUNCH="tests/gpu/host/launch.h")
target_compile_options(millrace_host_kernels INTERFACE -O2 -fno-strict-aliasing)

add_library(millrace_host_runtime OBJECT host/runtime.cpp ../../engine/gpu/memory.cpp)
target_link_libraries(millrace_host_runtime PUBLIC millrace_engine)
add_library(millrace_host_gpu OBJECT host/nccl.cpp host/sampler.cpp)
target_link_libraries(millrace_host_gpu
  PUBLIC millrace_engine millrace_collective
  PRIVATE millrace_host_kernels
  INTERFACE $<TARGET_OBJECTS:millrace_host_runtime>)
add_library(millrace_host_gpu_nn OBJECT host/kernels.cpp)
target_link_libraries(millrace_host_gpu_nn
  PUBLIC millrace_engine
  PRIVATE millrace_host_kernels
  INTERFACE millrace_gpu_trainer $<TARGET_OBJECTS:millrace_gpu_trainer>)

millrace_test(host_gpu_tests
  SOURCES host/tally_test.cpp
  LIBRARIES millrace_gpu_cases millrace_host_gpu millrace_host_gpu_nn)
# The real collective, over a scripted NCCL.
millrace_test(host_gpu_abort_tests
  SOURCES host/abort_test.cpp ../../engine/collective/cuda/nccl_collective.cpp
  LIBRARIES millrace_test_support millrace_host_runtime millrace_host_kernels millrace_collective)
target_include_directories(host_gpu_abort_tests SYSTEM BEFORE PRIVATE ${NCCL_INCLUDE_DIR})
millrace_test(host_gpu_job_tests
  LIBRARIES millrace_gpu_job_cases millrace_host_gpu millrace_host_gpu_nn)

# The whole product on such GPUs, for the end-to-end tests.
if(MILLRACE_SERVICES)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/bin)
  millrace_gpu_programs(host_gpu millrace_host_gpu ${folder})
  add_custom_target(host_gpu_programs ALL
    COMMAND ${CMAKE_COMMAND} -E make_directory ${folder}
    COMMAND ${CMAKE_COMMAND} -E copy_if_different
      $<TARGET_FILE:millrace> $<TARGET_FILE:millrace-coordinator> $<TARGET_FILE:millrace-predict>
      ${folder}
    DEPENDS millrace-predict millrace millrace-coordinator host_gpu-node host_gpu-sampler host_gpu-trainer
      host_gpu-predictor)
  add_custom_target(gpu_checks DEPENDS executables host_gpu_programs ranks_tests
    gpu_tests gpu_job_tests host_gpu_tests host_gpu_job_tests host_gpu_abort_tests)
endif()
