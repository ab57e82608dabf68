add_custom_target(benchmarks)
function(millrace_benchmark name)
  add_executable(millrace-bench-${name} ${name}.cpp)
  target_link_libraries(millrace-bench-${name} PRIVATE ${ARGN})
  set_target_properties(millrace-bench-${name} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
  add_dependencies(benchmarks millrace-bench-${name})
endfunction()

millrace_benchmark(sampler millrace_worker)
millrace_benchmark(floor millrace_nn millrace_torch millrace_gpu)
millrace_benchmark(queue millrace_shm)
