millrace_library(shm millrace_base)
