# millrace_unit(TARGET UNIT PATTERN... [EXCEPT FILE...]) adds the files that match to a target, and
# compiles them as one unit. Large headers are then read once, by clang-tidy too. A new file that
# matches needs no line here.
function(millrace_unit target unit)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" EXCEPT)
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${arg_UNPARSED_ARGUMENTS})
  list(REMOVE_ITEM files ${arg_EXCEPT})
  target_sources(${target} PRIVATE ${files})
  set_source_files_properties(${files} PROPERTIES UNITY_GROUP ${unit})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endfunction()

# millrace_library(NAME LIBRARY...) makes millrace_NAME of the current folder's files.
function(millrace_library name)
  add_library(millrace_${name} STATIC)
  millrace_unit(millrace_${name} ${name} *.cpp)
  target_link_libraries(millrace_${name} PUBLIC ${ARGN} PRIVATE nlohmann_json::nlohmann_json)
endfunction()
