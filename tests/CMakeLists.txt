find_package(GTest REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(millrace_test_support STATIC support/files.cpp support/fuzzer.cpp)
target_link_libraries(millrace_test_support PUBLIC millrace_fork GTest::gmock GTest::gtest_main)

function(millrace_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  # The engine's and the queue's tests are those that depend on the processor.
  if(CMAKE_CROSSCOMPILING)
    list(FILTER arg_SOURCES INCLUDE REGEX "^(engine|shm)/")
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_PREFIX "${name}."
    NO_PRETTY_VALUES)
endfunction()

millrace_test(core_tests
  SOURCES
    base/file_test.cpp
    base/host_test.cpp
    base/process_test.cpp
    engine/dataset_test.cpp
    engine/features_test.cpp
    engine/fingerprint_test.cpp
    engine/kernels_test.cpp
    engine/meta_test.cpp
    engine/sampler_test.cpp
    shm/batch_queue_test.cpp
    shm/queue_kill_test.cpp
    shm/segment_test.cpp
    worker/cache_test.cpp
    worker/checkpoint_test.cpp
    worker/gpu_plan_test.cpp
    worker/memory_plan_test.cpp
    worker/placement_test.cpp
    worker/rebalancer_test.cpp
    worker/schedule_test.cpp
    worker/shared_array_test.cpp
  LIBRARIES millrace_test_support millrace_gpu millrace_highway)
target_include_directories(core_tests SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})

millrace_test(task_tests
  SOURCES engine/measures_test.cpp engine/methods_test.cpp engine/negatives_test.cpp
    worker/evaluation_test.cpp worker/examples_test.cpp
  LIBRARIES millrace_test_support millrace_gpu)
set_target_properties(task_tests PROPERTIES UNITY_BUILD ON)
target_compile_options(task_tests PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)

if(NOT MILLRACE_TORCH)
  return()
endif()

millrace_test(nn_tests
  SOURCES engine/learner_test.cpp engine/ops_test.cpp
  LIBRARIES millrace_test_support millrace_nn millrace_gpu millrace_gpu_nn millrace_torch
    millrace_highway)

add_library(millrace_collective_cases OBJECT engine/collective_suite.cpp)
target_link_libraries(millrace_collective_cases PUBLIC millrace_test_support)

# Apart from nn_tests, because these fork, which a process cannot do once it has used OpenMP.
if(TARGET ucc::ucc)
  millrace_test(ranks_tests
    SOURCES engine/ucc_test.cpp worker/loops_test.cpp
    LIBRARIES millrace_collective_cases millrace_local_job millrace_gpu millrace_gpu_nn)
endif()

if(MILLRACE_CUDA)
  add_subdirectory(gpu)
endif()

# A sanitizer cannot start under the wide address randomisation of some kernels, so turn that off if allowed.
execute_process(COMMAND setarch -R true RESULT_VARIABLE setarch_status ERROR_QUIET)
if(setarch_status EQUAL 0)
  set(fixed_addresses setarch -R)
endif()

# The queue's own sources, compiled again under ThreadSanitizer, which excludes AddressSanitizer.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=address")
  add_executable(tsan_tests shm/batch_queue_test.cpp ../shm/batch_queue.cpp ../shm/futex.cpp)
  target_link_libraries(tsan_tests PRIVATE millrace_base GTest::gmock GTest::gtest_main)
  target_compile_options(tsan_tests PRIVATE -fsanitize=thread -g)
  target_link_options(tsan_tests PRIVATE -fsanitize=thread)
  add_test(NAME tsan_tests.BatchQueue COMMAND ${fixed_addresses} $<TARGET_FILE:tsan_tests>)
endif()

if(MILLRACE_SERVICES)
  find_package(absl CONFIG REQUIRED)
  find_package(yaml-cpp CONFIG REQUIRED)
  # On the importers as compiled with AddressSanitizer and UBSan.
  add_executable(import_tests importers/fuzz_test.cpp importers/sorting_test.cpp)
  target_link_libraries(import_tests
    PRIVATE millrace_importers_sanitized millrace_test_support millrace_gpu ${ZIP_LIBRARY})
  foreach(suite Fuzz Sorting)
    add_test(NAME import_tests.${suite}
      COMMAND ${fixed_addresses} $<TARGET_FILE:import_tests> --gtest_filter=${suite}.*)
  endforeach()
  # The readers of stored files, compiled again in the same way.
  add_library(millrace_readers_sanitized OBJECT ../cli/job_file.cpp ../engine/dataset/dataset.cpp
    ../engine/dataset/file_sizes.cpp ../engine/dataset/manifest.cpp ../engine/dataset/meta.cpp
    ../engine/features/encoding.cpp ../engine/nn/safetensors.cpp ../worker/checkpoint.cpp
    ../worker/model_card.cpp)
  set_target_properties(millrace_readers_sanitized PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(millrace_readers_sanitized
    PUBLIC millrace_worker millrace_cli11 absl::strings nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp)
  millrace_sanitize(millrace_readers_sanitized)
  add_executable(stored_tests stored_fuzz_test.cpp)
  target_compile_definitions(stored_tests PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  target_include_directories(stored_tests SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
  target_link_libraries(stored_tests PRIVATE millrace_readers_sanitized millrace_test_support millrace_gpu)
  # The worker library has some of them too, in one unit with what else they need.
  target_link_options(stored_tests PRIVATE LINKER:--allow-multiple-definition)
  add_test(NAME stored_tests.Fuzz COMMAND ${fixed_addresses} $<TARGET_FILE:stored_tests>)
  millrace_test(predict_tests
    SOURCES predict/agreement_test.cpp
    LIBRARIES millrace_test_support millrace_local_job millrace_predict millrace_gpu millrace_gpu_nn)
  millrace_test(services_tests
    SOURCES services/disk_waits_test.cpp services/job_spec_test.cpp services/job_state_test.cpp
      services/job_table_test.cpp services/ledger_test.cpp services/messages_test.cpp
    LIBRARIES millrace_test_support millrace_coordinator)
  set_target_properties(services_tests PROPERTIES UNITY_BUILD ON)
endif()
