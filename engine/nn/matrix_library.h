#pragma once

#include <cstdint>
#include <string_view>

namespace millrace {

enum class MatrixLibrary : std::uint8_t { kLibtorch, kOneDnn };

/// The faster library for this kind of CPU, among those in this build. It is never chosen by a
/// timing: the libraries round differently, and noise must not change a model.
MatrixLibrary preferred_matrix_library();

constexpr std::string_view name_of(MatrixLibrary library) {
  return library == MatrixLibrary::kOneDnn ? "oneDNN" : "libtorch";
}

}  // namespace millrace
