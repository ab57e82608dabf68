# Cross-compiles for arm64, with what `./dev test-arm64` installs.
cmake_path(SET build NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build)
set(tools ${build}/arm64-tools)
set(libraries ${build}/arm64-libraries)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER ${tools}/bin/aarch64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${tools}/bin/aarch64-conda-linux-gnu-g++)
set(CMAKE_BUILD_RPATH ${libraries}/lib)
set(CMAKE_CROSSCOMPILING_EMULATOR
  ${tools}/bin/qemu-execve-aarch64 -L ${tools}/aarch64-conda-linux-gnu/sysroot)

set(CMAKE_FIND_ROOT_PATH ${libraries})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
