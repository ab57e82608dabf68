millrace_library(store millrace_plan)
