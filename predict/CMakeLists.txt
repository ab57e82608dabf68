add_library(millrace_predict STATIC inference.cpp node_names.cpp outputs.cpp predict.cpp prediction_file.cpp)
set_target_properties(millrace_predict PROPERTIES UNITY_BUILD ON)
target_compile_options(millrace_predict PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_link_libraries(millrace_predict
  PUBLIC millrace_importers millrace_worker PRIVATE millrace_nn millrace_import_libraries)
