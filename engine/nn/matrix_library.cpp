#include "engine/nn/matrix_library.h"

namespace millrace {

MatrixLibrary preferred_matrix_library() {
#if defined(MILLRACE_HAS_ONEDNN) && defined(__x86_64__)
  // With AVX2 or better, oneDNN is level with libtorch's MKL on Intel and far ahead on AMD.
  if (__builtin_cpu_supports("avx2")) return MatrixLibrary::kOneDnn;
#endif
  return MatrixLibrary::kLibtorch;
}

}  // namespace millrace
