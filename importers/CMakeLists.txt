find_package(Arrow REQUIRED GLOBAL)
find_package(Parquet REQUIRED GLOBAL)
find_package(SQLiteCpp CONFIG REQUIRED GLOBAL)
find_package(hwy REQUIRED GLOBAL)
# libzip's own CMake package also demands its command-line tools.
find_library(ZIP_LIBRARY zip REQUIRED)
# Labels in SQL run it. Without it here, import looks beside itself and on the PATH.
find_program(DUCKDB_PROGRAM duckdb)

add_library(millrace_import_libraries INTERFACE)
target_link_libraries(millrace_import_libraries INTERFACE
  Arrow::arrow_shared Parquet::parquet_shared hwy::hwy_contrib ${ZIP_LIBRARY}
  SQLiteCpp nlohmann_json::nlohmann_json)

function(millrace_import_library name)
  add_library(${name} STATIC)
  foreach(folder io nodes sources tables writers)
    millrace_unit(${name} ${folder} ${folder}/*.cpp)
  endforeach()
  millrace_unit(${name} typed draft/*.cpp typed/*.cpp)
  millrace_unit(${name} times sql/*.cpp times/*.cpp)
  millrace_unit(${name} writers *.cpp)
  target_compile_definitions(${name} PRIVATE MILLRACE_DUCKDB="${DUCKDB_PROGRAM}")
  target_link_libraries(${name} PUBLIC millrace_engine PRIVATE millrace_import_libraries)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_options(${name} PRIVATE -mpopcnt)  # Arrow needs it too.
  endif()
endfunction()

# For the fuzzers: with AddressSanitizer and UBSan, and quick to compile.
function(millrace_sanitize name)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_compile_options(${name} PRIVATE -O0 -g1 ${sanitizers}
    --param=asan-instrumentation-with-call-threshold=0)
  target_compile_definitions(${name} PRIVATE _GLIBCXX_ASSERTIONS)
  target_link_options(${name} INTERFACE ${sanitizers})
endfunction()

millrace_import_library(millrace_importers)
if(MILLRACE_TESTS)
  millrace_import_library(millrace_importers_sanitized)
  millrace_sanitize(millrace_importers_sanitized)
endif()
