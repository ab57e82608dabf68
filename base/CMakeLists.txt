find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

add_library(millrace_base STATIC version.cpp)
millrace_unit(millrace_base base *.cpp EXCEPT version.cpp)
target_include_directories(millrace_base PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(millrace_base PUBLIC fmt::fmt Threads::Threads)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS
  "MILLRACE_VERSION=\"${PROJECT_VERSION}\";MILLRACE_REVISION=\"${MILLRACE_REVISION}\"")
