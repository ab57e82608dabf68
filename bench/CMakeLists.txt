add_executable(millrace-bench-sampler sampler.cpp)
target_link_libraries(millrace-bench-sampler PRIVATE millrace_worker)

add_executable(millrace-bench-matmul matmul.cpp)
target_link_libraries(millrace-bench-matmul PRIVATE millrace_nn millrace_torch)

add_custom_target(benchmarks DEPENDS millrace-bench-sampler millrace-bench-matmul)
set_target_properties(millrace-bench-sampler millrace-bench-matmul PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
