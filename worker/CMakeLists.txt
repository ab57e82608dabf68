add_library(millrace_worker STATIC memory_plan.cpp sampler_loop.cpp schedule.cpp shared_job.cpp
  trainer_process.cpp)
target_link_libraries(millrace_worker PUBLIC millrace_engine millrace_shm)

# Apart, so that only the trainer links libtorch.
add_library(millrace_trainer_loop STATIC trainer_loop.cpp)
target_link_libraries(millrace_trainer_loop PUBLIC millrace_worker millrace_nn millrace_collective)
