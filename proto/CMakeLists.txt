find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED GLOBAL)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
set(services millrace/v1/job_service millrace/v1/node_service millrace/v1/score_service
  millrace/v1/worker_service)
set(names grpc/health/v1/health millrace/v1/job ${services})
list(TRANSFORM names REPLACE ".+" "${CMAKE_CURRENT_SOURCE_DIR}/\\0.proto" OUTPUT_VARIABLE protos)
list(TRANSFORM names REPLACE ".+" "${generated}/\\0.pb.cc" OUTPUT_VARIABLE messages)
list(TRANSFORM services REPLACE ".+" "${generated}/\\0.grpc.pb.cc" OUTPUT_VARIABLE stubs)
set(sources ${messages} ${stubs})
list(TRANSFORM sources REPLACE "cc$" "h" OUTPUT_VARIABLE headers)
add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out ${generated}
    --grpc_out ${generated} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${protos}
  DEPENDS ${protos}
  VERBATIM)

add_library(millrace_proto STATIC ${sources})
set_source_files_properties(${stubs} PROPERTIES UNITY_GROUP stubs)
set_target_properties(millrace_proto PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_include_directories(millrace_proto SYSTEM PUBLIC ${generated})
target_link_libraries(millrace_proto PUBLIC gRPC::grpc++ protobuf::libprotobuf)
target_compile_options(millrace_proto PRIVATE -w)
