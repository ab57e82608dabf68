find_package(GTest REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
# clang-tidy looks for it above each unit.
configure_file(.clang-tidy .clang-tidy COPYONLY)

add_library(millrace_test_support STATIC)
millrace_unit(millrace_test_support support support/*.cpp)
target_compile_definitions(millrace_test_support PUBLIC MILLRACE_SOURCE="${PROJECT_SOURCE_DIR}")
target_link_libraries(millrace_test_support PUBLIC millrace_fork GTest::gmock GTest::gtest_main)

# millrace_test(NAME [SOURCES PATTERN...] [EXCEPT FILE...] LIBRARIES LIBRARY...)
function(millrace_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;EXCEPT;LIBRARIES")
  add_executable(${name})
  if(arg_SOURCES)
    millrace_unit(${name} ${name} ${arg_SOURCES} EXCEPT ${arg_EXCEPT})
  endif()
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 TEST_PREFIX "${name}."
    NO_PRETTY_VALUES)
endfunction()

set(nn_tests engine/learner_test.cpp engine/ops_test.cpp)
millrace_test(engine_tests
  SOURCES engine/*_test.cpp shm/*_test.cpp
  EXCEPT ${nn_tests} engine/ucc_test.cpp
  LIBRARIES millrace_test_support millrace_gpu millrace_highway)

# The rest do not depend on the processor.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

millrace_test(job_tests
  SOURCES artifacts/*_test.cpp base/*_test.cpp job/*_test.cpp plan/*_test.cpp store/*_test.cpp
  LIBRARIES millrace_test_support millrace_gpu)

if(NOT MILLRACE_TORCH)
  return()
endif()

millrace_test(nn_tests
  SOURCES ${nn_tests}
  LIBRARIES millrace_test_support millrace_nn millrace_gpu millrace_gpu_nn millrace_torch
    millrace_highway)

add_library(millrace_collective_cases OBJECT engine/collective_suite.cpp)
target_link_libraries(millrace_collective_cases PUBLIC millrace_test_support)

# Apart from nn_tests, because these fork, which a process cannot do once it has used OpenMP.
if(TARGET ucc::ucc)
  millrace_test(ranks_tests
    SOURCES engine/ucc_test.cpp worker/*_test.cpp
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
  set_target_properties(tsan_tests PROPERTIES UNITY_BUILD ON)
  target_link_libraries(tsan_tests PRIVATE millrace_base GTest::gmock GTest::gtest_main)
  target_compile_options(tsan_tests PRIVATE -fsanitize=thread -g)
  target_link_options(tsan_tests PRIVATE -fsanitize=thread)
  add_test(NAME tsan_tests.BatchQueue COMMAND ${fixed_addresses} $<TARGET_FILE:tsan_tests>)
endif()

if(MILLRACE_SERVICES)
  find_package(absl CONFIG REQUIRED)
  find_package(yaml-cpp CONFIG REQUIRED)
  # On the importers as compiled with AddressSanitizer and UBSan.
  add_executable(import_tests)
  millrace_unit(import_tests import importers/*_test.cpp)
  target_link_libraries(import_tests
    PRIVATE millrace_importers_sanitized millrace_test_support millrace_gpu ${ZIP_LIBRARY})
  foreach(suite Fuzz Sorting)
    add_test(NAME import_tests.${suite}
      COMMAND ${fixed_addresses} $<TARGET_FILE:import_tests> --gtest_filter=${suite}.*)
  endforeach()
  # The readers of stored files, compiled again in the same way.
  add_library(millrace_readers_sanitized OBJECT)
  millrace_unit(millrace_readers_sanitized readers ../artifacts/checkpoint.cpp
    ../artifacts/model_card.cpp ../cli/job_file.cpp ../cli/yaml_keys.cpp
    ../engine/dataset/dataset.cpp
    ../engine/dataset/file_sizes.cpp ../engine/dataset/manifest.cpp ../engine/dataset/meta.cpp
    ../engine/dataset/topology.cpp ../engine/dataset/typed_layout.cpp
    ../engine/features/encoding.cpp ../engine/nn/safetensors.cpp)
  target_link_libraries(millrace_readers_sanitized
    PUBLIC millrace_worker millrace_cli11 absl::strings nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp)
  millrace_sanitize(millrace_readers_sanitized)
  add_executable(stored_tests stored_fuzz_test.cpp)
  target_link_libraries(stored_tests PRIVATE millrace_readers_sanitized millrace_test_support millrace_gpu)
  # The usual libraries have them too, in units with what else they need.
  target_link_options(stored_tests PRIVATE LINKER:--allow-multiple-definition)
  add_test(NAME stored_tests.Fuzz COMMAND ${fixed_addresses} $<TARGET_FILE:stored_tests>)
  millrace_test(predict_tests
    SOURCES predict/agreement_test.cpp
    LIBRARIES millrace_test_support millrace_local_job millrace_predict millrace_gpu millrace_gpu_nn)
  millrace_test(services_tests
    SOURCES services/*/*_test.cpp
    LIBRARIES millrace_test_support millrace_coordinator)
endif()
