add_library(millrace_worker STATIC
  checkpoint.cpp
  checkpoint_folder.cpp
  checkpointer.cpp
  evaluation.cpp
  examples.cpp
  gpu_leases.cpp
  gpu_plan.cpp
  job_facts.cpp
  job_inputs.cpp
  memory_plan.cpp
  model_card.cpp
  placement.cpp
  prediction_plan.cpp
  presample.cpp
  rebalancer.cpp
  resume.cpp
  sampler_loop.cpp
  schedule.cpp
  shared_array.cpp
  shared_job.cpp
  suitability.cpp
  trainer_process.cpp
  wishes.cpp)
set_target_properties(millrace_worker PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# The last two call into GPU code, which not every program links.
set_source_files_properties(placement.cpp gpu_leases.cpp sampler_loop.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_options(millrace_worker PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_link_libraries(millrace_worker
  PUBLIC millrace_engine millrace_shm millrace_collective PRIVATE nlohmann_json::nlohmann_json)
target_include_directories(millrace_worker SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})

add_library(millrace_fork STATIC runner/fork.cpp)
target_link_libraries(millrace_fork PUBLIC millrace_worker)

if(NOT MILLRACE_TORCH)
  return()
endif()

# Apart, so that only the trainer links libtorch.
add_library(millrace_trainer_loop STATIC replica.cpp self_test.cpp trainer_loop.cpp)
target_link_libraries(millrace_trainer_loop PUBLIC millrace_worker millrace_nn)

add_library(millrace_local_job STATIC runner/local_job.cpp)
target_link_libraries(millrace_local_job PUBLIC millrace_fork millrace_trainer_loop)

find_path(CLI11_INCLUDE_DIR CLI/impl/App_inl.hpp REQUIRED)
add_executable(millrace-runner runner/main.cpp)
target_compile_options(millrace-runner PRIVATE -O0)  # It only parses flags, and compiles faster so.
target_include_directories(millrace-runner SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_link_libraries(millrace-runner
  PRIVATE millrace_local_job millrace_gpu millrace_gpu_nn nlohmann_json::nlohmann_json)
set_target_properties(millrace-runner PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
