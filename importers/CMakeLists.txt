find_package(Arrow REQUIRED GLOBAL)
find_package(Parquet REQUIRED GLOBAL)
find_package(hwy REQUIRED GLOBAL)
# libzip's own CMake package also demands its command-line tools.
find_library(ZIP_LIBRARY zip REQUIRED)

add_library(millrace_import_libraries INTERFACE)
target_include_directories(millrace_import_libraries SYSTEM INTERFACE ${BOOST_INCLUDE_DIR})
target_link_libraries(millrace_import_libraries INTERFACE
  Arrow::arrow_shared Parquet::parquet_shared hwy::hwy_contrib ${ZIP_LIBRARY}
  nlohmann_json::nlohmann_json)

set(folders io nodes sources tables writers)
set(io foreign holes input record_sorter spool stream)
set(nodes gathered_ids id_cells names node_ids numbering similar_ids)
set(sources columns edge_list folder gnnlab id_column matrix_market node_files numpy ogb recognise
  splits targets)
set(tables amounts array array_table cell column_names dates parquet_cells parquet_table
  partitions sparse_table table text_fields text_layout text_records text_table)
set(writers categories column_survey drawn_split edge_survey feature_file features graph labels manifest
  original_ids spellings splits staging table_features tags targets value_counts)

set(files convert.cpp import.cpp work.cpp)
set_source_files_properties(${files} PROPERTIES UNITY_GROUP writers)
foreach(folder ${folders})
  list(TRANSFORM ${folder} REPLACE ".+" "${folder}/\\0.cpp")
  set_source_files_properties(${${folder}} PROPERTIES UNITY_GROUP ${folder})
  list(APPEND files ${${folder}})
endforeach()

# Each folder is compiled as one unit, which takes half the time, for clang-tidy too.
function(millrace_import_library name)
  add_library(${name} STATIC ${files})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_link_libraries(${name} PUBLIC millrace_engine PRIVATE millrace_import_libraries)
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_options(${name} PRIVATE -mpopcnt)  # Arrow needs it too.
  endif()
endfunction()

# For the fuzzers: with AddressSanitizer and UBSan, and quick to compile.
function(millrace_sanitize name)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_compile_options(${name} PRIVATE -O0 -g1 ${sanitizers} $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  target_compile_definitions(${name} PRIVATE _GLIBCXX_ASSERTIONS)
  target_link_options(${name} INTERFACE ${sanitizers})
endfunction()

millrace_import_library(millrace_importers)
if(MILLRACE_TESTS)
  millrace_import_library(millrace_importers_sanitized)
  millrace_sanitize(millrace_importers_sanitized)
endif()
