#include "engine/features/cpu/row_sums.h"

#include <algorithm>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/features/cpu/row_sums.cpp"
#include <hwy/foreach_target.h>  // Includes this file again for each instruction set.
#include <hwy/highway.h>

#include "engine/vectors.h"

HWY_BEFORE_NAMESPACE();
namespace millrace::HWY_NAMESPACE {
namespace {

using Halves = hn::Rebind<hwy::float16_t, Floats>;
using Bf16s = hn::Rebind<hwy::bfloat16_t, Floats>;
using Bytes = hn::Rebind<std::int8_t, Floats>;
using HalfBits = hn::Rebind<Half, Floats>;

/// Reads `count` values of a row from `column` on. With kWhole, they fill a vector. Those of
/// int8 are its levels.
template <FeatureType kStored, FeatureType kReadAs>
struct Reader {
  template <bool kWhole>
  static HWY_INLINE Vector read(const std::byte* row, std::size_t column, std::size_t count) {
    if constexpr (kStored == FeatureType::kInt8) {
      const auto* const from = reinterpret_cast<const std::int8_t*>(row) + column;
      const auto levels = kWhole ? hn::LoadU(Bytes(), from) : hn::LoadN(Bytes(), from, count);
      return hn::ConvertTo(Floats(), hn::PromoteTo(hn::RebindToSigned<Floats>(), levels));
    } else if constexpr (kStored != FeatureType::kF32) {
      using Type = std::conditional_t<kStored == FeatureType::kF16, Halves, Bf16s>;
      const Half* const from = reinterpret_cast<const Half*>(row) + column;
      const auto bits = kWhole ? hn::LoadU(HalfBits(), from) : hn::LoadN(HalfBits(), from, count);
      return hn::PromoteTo(Floats(), hn::BitCast(Type(), bits));
    } else {
      const float* const from = reinterpret_cast<const float*>(row) + column;
      const Vector values = kWhole ? hn::LoadU(Floats(), from) : load_first(from, count);
      if constexpr (kReadAs == FeatureType::kF32) return values;
      return hn::PromoteTo(Floats(), hn::DemoteTo(Halves(), values));
    }
  }
};

/// Four vectors of a row's sums, so that a row is looked up once for all four. With kWhole, the
/// row fills a vector, and those that would pass its end move back: even a masked load waits for
/// the line that follows the row.
template <bool kWhole>
class Sums {
 public:
  static constexpr std::size_t kVectors = kWhole ? 4 : 1;

  Sums(std::size_t column, std::size_t width) : column_(column), width_(width) {
    for (Vector& sum : sums_) sum = hn::Zero(Floats());
  }

  /// Calls `change(sum, values)` for each of them.
  template <class Read, class Change>
  HWY_INLINE void take(const std::byte* row, const Change& change) {
    HWY_UNROLL(4)
    for (std::size_t v = 0; v < kVectors; ++v)
      sums_[v] = change(sums_[v], Read::template read<kWhole>(row, start(v), width_));
  }

  HWY_INLINE void store(float scale, float* out) const {
    HWY_UNROLL(4)
    for (std::size_t v = 0; v < kVectors; ++v)
      store_first(hn::Mul(sums_[v], hn::Set(Floats(), scale)), out + start(v),
                  kWhole ? kLanes : width_);
  }

 private:
  HWY_INLINE std::size_t start(std::size_t v) const {
    return kWhole ? std::min(column_ + v * kLanes, width_ - kLanes) : 0;
  }

  std::size_t column_;
  std::size_t width_;
  Vector sums_[kVectors];  // NOLINT(*-avoid-c-arrays)
};

/// Calls `work` with fresh Sums for each run of a row's columns.
template <class Work>
HWY_INLINE void for_each_run(std::size_t width, const Work& work) {
  constexpr std::size_t kRun = Sums<true>::kVectors * kLanes;
  if (width < kLanes) {
    work(Sums<false>(0, width));
    return;
  }
  for (std::size_t column = 0; column < width; column += kRun) work(Sums<true>(column, width));
}

/// Keeps the rows of the next few lists on their way from memory.
class Lookahead {
 public:
  Lookahead(const RowTable& table, RowLists lists)
      : table_(table),
        rows_(lists.rows),
        next_(lists.offsets.front()),
        end_(lists.fetched ? next_ : lists.offsets.back()) {}

  HWY_INLINE void cover(std::size_t position) {
    constexpr std::size_t kRowsAhead = 16;
    for (const std::size_t goal = std::min(position + kRowsAhead, end_); next_ < goal; ++next_) {
      prefetch_row(table_, rows_[next_]);
    }
  }

 private:
  RowTable table_;
  const std::uint32_t* rows_;
  std::size_t next_;
  std::size_t end_;
};

/// `selves` may be null.
template <FeatureType kStored, FeatureType kReadAs, bool kCached>
void mean_and_self_with(const RowTable table, RowLists lists, const std::uint32_t* selves,
                        std::size_t stride, float* out) {
  const auto take = [&](auto& sums, std::uint32_t index, const auto& change) HWY_ATTR {
    if (const std::byte* const cached = kCached ? table.cached_row(index) : nullptr) {
      sums.template take<Reader<kReadAs, kReadAs>>(cached, change);
    } else {
      sums.template take<Reader<kStored, kReadAs>>(
          table.data + index * table.width * size_of(kStored), change);
    }
  };
  // A sum of levels is exact, and is scaled once.
  const auto decode = [&]([[maybe_unused]] auto& sums,
                          [[maybe_unused]] std::size_t terms) HWY_ATTR {
    if constexpr (kStored == FeatureType::kInt8) {
      using Read = Reader<FeatureType::kF32, FeatureType::kF32>;
      const Vector times = hn::Set(Floats(), static_cast<float>(terms));
      sums.template take<Read>(reinterpret_cast<const std::byte*>(table.scales + table.width),
                               [&](Vector sum, Vector zero)
                                   HWY_ATTR { return hn::Sub(sum, hn::Mul(times, zero)); });
      sums.template take<Read>(reinterpret_cast<const std::byte*>(table.scales),
                               [](Vector sum, Vector scale)
                                   HWY_ATTR { return hn::Mul(sum, scale); });
    }
  };
  const std::size_t count = lists.offsets.size() - 1;
  Lookahead lookahead(table, lists);
  for (std::size_t i = 0; i < count; ++i, out += stride) {
    lookahead.cover(lists.offsets[i + 1]);
    if (selves && i + 2 < count && !lists.fetched) prefetch_row(table, selves[i + 2]);
    const std::span rows(lists.rows + lists.offsets[i], lists.rows + lists.offsets[i + 1]);
    const float share = 1.0F / static_cast<float>(std::max<std::size_t>(rows.size(), 1));
    for_each_run(table.width, [&](auto sums) HWY_ATTR {
      for (const std::uint32_t row : rows)
        take(sums, row, [](Vector sum, Vector values) HWY_ATTR { return hn::Add(sum, values); });
      decode(sums, rows.size());
      sums.store(share, out);
      if (!selves) return;
      take(sums, selves[i], [](Vector /*sum*/, Vector values) HWY_ATTR { return values; });
      decode(sums, 1);
      sums.store(1, out + table.width);
    });
  }
}

template <FeatureType kStored, FeatureType kReadAs>
void mean_and_self_as(const RowTable& table, RowLists lists, const std::uint32_t* selves,
                      std::size_t stride, float* out) {
  (table.cache.rows > 0
       ? mean_and_self_with<kStored, kReadAs, true>
       : mean_and_self_with<kStored, kReadAs, false>)(table, lists, selves, stride, out);
}

void mean_and_self_kernel(const RowTable& table, RowLists lists, const std::uint32_t* selves,
                          std::size_t stride, float* out) {
  using enum FeatureType;
  if (table.stored == kF16) {
    mean_and_self_as<kF16, kF16>(table, lists, selves, stride, out);
  } else if (table.stored == kInt8) {
    mean_and_self_as<kInt8, kInt8>(table, lists, selves, stride, out);
  } else if (table.stored == kBf16) {
    mean_and_self_with<kBf16, kBf16, false>(table, lists, selves, stride, out);
  } else if (table.read_as == kF16) {
    mean_and_self_as<kF32, kF16>(table, lists, selves, stride, out);
  } else {
    mean_and_self_as<kF32, kF32>(table, lists, selves, stride, out);
  }
}

void weighted_sums_kernel(StridedRows rows, RowLists lists, const float* weights, bool adds,
                          float* out) {
  using Read = Reader<FeatureType::kF32, FeatureType::kF32>;
  const auto bytes_at = [](const float* values) {
    return reinterpret_cast<const std::byte*>(values);
  };
  // A run may overlap the one before, and so must not read what that has written.
  std::vector<float> earlier(adds ? rows.width : 0);
  for (std::size_t i = 0; i + 1 < lists.offsets.size(); ++i, out += rows.width) {
    const std::size_t begin = lists.offsets[i];
    const std::size_t end = lists.offsets[i + 1];
    if (adds && begin == end) continue;
    std::copy_n(out, earlier.size(), earlier.begin());
    for_each_run(rows.width, [&](auto sums) HWY_ATTR {
      if (adds) {
        sums.template take<Read>(bytes_at(earlier.data()),
                                 [](Vector /*sum*/, Vector values) HWY_ATTR { return values; });
      }
      for (std::size_t e = begin; e < end; ++e) {
        const Vector weight = hn::Set(Floats(), weights[e]);
        sums.template take<Read>(bytes_at(rows.values + lists.rows[e] * rows.stride),
                                 [&](Vector sum, Vector values)
                                     HWY_ATTR { return hn::Add(sum, hn::Mul(values, weight)); });
      }
      sums.store(1, out);
    });
  }
}

}  // namespace
}  // namespace millrace::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace millrace {

HWY_EXPORT(mean_and_self_kernel);
HWY_EXPORT(weighted_sums_kernel);

void mean_and_self_rows(const RowTable& table, RowLists lists, const std::uint32_t* selves,
                        float* out) {
  HWY_DYNAMIC_DISPATCH(mean_and_self_kernel)(table, lists, selves, 2 * table.width, out);
}

void mean_rows(const RowTable& table, RowLists lists, std::size_t stride, float* out) {
  HWY_DYNAMIC_DISPATCH(mean_and_self_kernel)(table, lists, nullptr, stride, out);
}

void weighted_row_sums(StridedRows rows, RowLists lists, const float* weights, bool adds,
                       float* out) {
  HWY_DYNAMIC_DISPATCH(weighted_sums_kernel)(rows, lists, weights, adds, out);
}

}  // namespace millrace
#endif
