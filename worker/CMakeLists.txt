add_library(millrace_worker STATIC sampler_loop.cpp trainer_process.cpp)
target_link_libraries(millrace_worker PUBLIC millrace_store millrace_collective)

add_library(millrace_fork STATIC runner/fork.cpp)
target_link_libraries(millrace_fork PUBLIC millrace_worker)

if(NOT MILLRACE_TORCH)
  return()
endif()

# Apart, so that only the trainer links libtorch.
add_library(millrace_trainer_loop STATIC)
millrace_unit(millrace_trainer_loop trainer diagnostics.cpp link_ranking.cpp replica.cpp self_test.cpp
  shared_embeddings.cpp trainer_loop.cpp)
target_link_libraries(millrace_trainer_loop PUBLIC millrace_worker millrace_nn
  PRIVATE nlohmann_json::nlohmann_json)

add_library(millrace_local_job STATIC runner/local_job.cpp)
target_link_libraries(millrace_local_job PUBLIC millrace_fork millrace_trainer_loop)

find_path(CLI11_INCLUDE_DIR CLI/impl/App_inl.hpp REQUIRED)
add_executable(millrace-runner runner/main.cpp)
target_compile_options(millrace-runner PRIVATE -O0)  # It only parses flags, and compiles faster so.
target_include_directories(millrace-runner SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_link_libraries(millrace-runner
  PRIVATE millrace_local_job millrace_gpu millrace_gpu_nn nlohmann_json::nlohmann_json)
set_target_properties(millrace-runner PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
