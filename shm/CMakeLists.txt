add_library(millrace_shm STATIC batch_queue.cpp futex.cpp segment.cpp)
target_include_directories(millrace_shm SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
target_link_libraries(millrace_shm PUBLIC millrace_base)
