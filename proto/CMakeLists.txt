find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
file(GLOB protos CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/millrace/v1/*.proto)
set(sources "")
foreach(name job job_service node_service worker_service)
  list(APPEND sources ${generated}/millrace/v1/${name}.pb.cc)
  if(name MATCHES "_service$")
    list(APPEND sources ${generated}/millrace/v1/${name}.grpc.pb.cc)
  endif()
endforeach()

list(TRANSFORM sources REPLACE "cc$" "h" OUTPUT_VARIABLE headers)
add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out ${generated}
    --grpc_out ${generated} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> ${protos}
  DEPENDS ${protos}
  VERBATIM)

add_library(millrace_proto STATIC ${sources})
target_include_directories(millrace_proto SYSTEM PUBLIC ${generated})
target_link_libraries(millrace_proto PUBLIC gRPC::grpc++ protobuf::libprotobuf)
target_compile_options(millrace_proto PRIVATE -w)
