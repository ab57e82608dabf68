#include "engine/nn/cpu/amx.h"

#include <ATen/native/CPUBlas.h>

namespace millrace {

bool onednn_has_amx() {
  return at::native::cpublas::could_pack(at::kBFloat16);
}

/// Pairs of bf16 along the depth are the layout that oneDNN calls VNNI. Its kernel has no place for
/// fetching, so a share of the lines is asked for before each panel.
void multiply_on_amx(const Product& p) {
  const auto halves = [](const float* words) {
    return reinterpret_cast<const at::BFloat16*>(words);
  };
  const auto size = [](std::size_t count) { return static_cast<std::int64_t>(count); };
  const std::size_t panels = ceil_div(p.width, kPanel);
  for (std::size_t panel = 0, line = 0; panel < panels; ++panel) {
    for (; line < p.fetch.size() * (panel + 1) / panels; ++line)
      __builtin_prefetch(p.fetch[line], 0, 2);
    const std::size_t column = panel * kPanel;
    at::native::cpublas::brgemm(size(p.rows), size(std::min(kPanel, p.width - column)),
                                size(2 * p.depth), size(2 * p.a_row), size(p.b_step),
                                size(p.out_row), p.adds, halves(p.a),
                                halves(p.b + panel * p.b_panel), p.out + column, /*is_vnni=*/true);
  }
}

}  // namespace millrace
