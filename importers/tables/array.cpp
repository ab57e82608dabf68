#include "importers/tables/array.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <charconv>
#include <cstring>

#include "base/arithmetic.h"
#include "base/text.h"
#include "engine/dataset/feature_type.h"
#include "importers/io/foreign.h"
#include "importers/tables/dates.h"

namespace millrace::importers {
namespace {

constexpr std::uint64_t kLongestHeader = 64 * kKiB;
constexpr std::uint64_t kLongestElement = 64 * kKiB;

/// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.
class Header {
 public:
  Header(std::string text, std::string name) : text_(std::move(text)), name_(std::move(name)) {
    std::ranges::replace(text_, '"', '\'');
    std::erase(text_, ' ');
  }

  Dtype dtype() const {
    std::string_view text = value_of("descr");
    if (text.starts_with('['))
      refuse("records with named fields. Save the fields as separate arrays, or as CSV.");
    if (!text.starts_with('\'')) damaged();
    text = text.substr(1, text.find('\'', 1) - 1);
    if (text.size() < 2) damaged();
    Dtype dtype{text[1], 0, text[0] == '>'};
    if (dtype.kind == 'O') {
      refuse(
          fmt::format("Python objects, as a pickle.\n{} An array of text needs .astype(str) first.",
                      kUnpickle));
    }
    text.remove_prefix(2);
    const std::uint64_t count = number(text);
    dtype.bytes = capped_product({count, dtype.kind == 'U' ? 4U : 1U});
    if (dtype.kind == 'M' && (dtype.bytes != 8 || !take_time_unit(text, dtype)))
      refuse("dates in an unusual unit. Save it with .astype(\"datetime64[us]\").");
    const bool usual = dtype.bytes == 2 || dtype.bytes == 4 || dtype.bytes == 8;
    const bool known = (dtype.is_text() && dtype.bytes > 0 && dtype.bytes <= kLongestElement) ||
                       (dtype.kind == 'b' && dtype.bytes == 1) ||
                       ((dtype.kind == 'i' || dtype.kind == 'u') && (usual || dtype.bytes == 1)) ||
                       (dtype.kind == 'f' && (usual || dtype.bytes == sizeof(long double)));
    if (!known || !text.empty()) {
      refuse(fmt::format("values of type {}. Save it as integers or floats, with .astype.",
                         excerpt(fmt::format("{}{}{}", dtype.kind, count, text))));
    }
    return dtype;
  }

  bool fortran_order() const {
    const std::string_view text = value_of("fortran_order");
    if (!text.starts_with("True") && !text.starts_with("False")) damaged();
    return text.starts_with("True");
  }

  std::vector<std::uint64_t> shape() const {
    std::string_view text = value_of("shape");
    if (!text.starts_with('(')) damaged();
    std::vector<std::uint64_t> sizes;
    for (text.remove_prefix(1); !text.starts_with(')');) {
      sizes.push_back(number(text));

      if (text.starts_with(',')) text.remove_prefix(1);
    }
    return sizes;
  }

  [[noreturn]] void damaged() const { refuse("a damaged .npy header. Save or copy it again."); }

 private:
  [[noreturn]] void refuse(std::string_view what) const {
    fail(Kind::kInvalid, "{} holds {}", name_, what);
  }

  static bool take_time_unit(std::string_view& text, Dtype& dtype) {
    constexpr std::array<std::string_view, 8> kDateUnits{"[ns]", "[us]", "[ms]", "[s]",
                                                         "[m]",  "[h]",  "[D]",  "[W]"};
    constexpr std::array kSteps{1, 1000, 1000, 1000, 60, 60, 24, 7};
    const std::string_view unit = std::exchange(text, "");
    if (unit == "[Y]" || unit == "[M]") {
      dtype.months = unit == "[Y]" ? 12 : 1;
      return true;
    }
    dtype.nanoseconds = 1;
    for (std::size_t i = 0; i < kDateUnits.size(); ++i) {
      dtype.nanoseconds *= kSteps.at(i);
      if (unit == kDateUnits.at(i)) return true;
    }
    return false;
  }

  std::string_view value_of(std::string_view key) const {
    const std::string label = fmt::format("'{}':", key);
    const std::size_t at = text_.find(label);
    if (at == std::string::npos) damaged();
    return std::string_view(text_).substr(at + label.size());
  }

  std::uint64_t number(std::string_view& text) const {
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc() || value >= kSizeCeiling) damaged();
    text.remove_prefix(end - text.begin());
    return value;
  }

  std::string text_;
  std::string name_;
};

void to_little_endian(Dtype dtype, std::span<char> bytes) {
  if (!dtype.big_endian || dtype.kind == 'S') return;
  const std::size_t unit = dtype.kind == 'U' ? 4 : dtype.bytes;
  for (std::size_t at = 0; at < bytes.size(); at += unit)
    std::ranges::reverse(bytes.subspan(at, unit));
}

/// Calls `use` with a zero of the C++ type of any number but an f16.
template <class Use>
void with_type(Dtype dtype, const Use& use) {
  const auto either = [&](auto with_sign, auto without) {
    dtype.kind == 'i' ? use(with_sign) : use(without);
  };
  if (dtype.kind == 'f' && dtype.bytes == sizeof(float)) {
    use(0.0F);
  } else if (dtype.kind == 'f') {
    dtype.bytes == sizeof(double) ? use(0.0) : use(0.0L);
  } else if (dtype.bytes == 1) {
    either(std::int8_t{}, std::uint8_t{});
  } else if (dtype.bytes == 2) {
    either(std::int16_t{}, std::uint16_t{});
  } else if (dtype.bytes == 4) {
    either(std::int32_t{}, std::uint32_t{});
  } else {
    either(std::int64_t{}, std::uint64_t{});
  }
}

template <class T>
T element(std::span<const char> bytes, std::size_t index) {
  T value;
  std::memcpy(&value, &bytes[index * sizeof(T)], sizeof(T));
  return value;
}

template <class T>
void decode_numbers(std::span<const char> bytes, std::size_t stride, Column& out) {
  const std::size_t count = ceil_div(bytes.size() / sizeof(T), stride);
  if constexpr (std::is_integral_v<T>) {
    out.integers.resize(count);
    std::int64_t signs = 0;
    for (std::size_t i = 0; i < count; ++i) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number here.
      signs |= out.integers[i] = static_cast<std::int64_t>(element<T>(bytes, i * stride));
    }
    if (std::is_signed_v<T> || signs >= 0) return;
    for (const std::int64_t bits : out.integers)
      out.cells.emplace_back(static_cast<std::uint64_t>(bits));
    out.integers.clear();
  } else {
    using Stored = std::conditional_t<std::is_same_v<T, float>, float, double>;
    for (std::size_t i = 0; i < count; ++i)
      out.cells.emplace_back(static_cast<Stored>(element<T>(bytes, i * stride)));
  }
}

/// Empty for NaT. A date too far off to count comes out with a year of five digits.
std::string decode_date(Dtype dtype, std::int64_t count) {
  constexpr std::int64_t kInASecond = 1'000'000'000;
  if (count == INT64_MIN) return "";
  if (dtype.months > 0) {
    const std::int64_t months =
        std::clamp<std::int64_t>(count, -1e6, 1e6) * dtype.months + 1970L * 12;
    return fmt::format("{:04}-{:02}-01", months / 12, months % 12 + 1);
  }
  if (dtype.nanoseconds < kInASecond) return iso_timestamp(count, kInASecond / dtype.nanoseconds);
  return iso_timestamp(
      std::clamp<std::int64_t>(count, -1e12, 1e12) * (dtype.nanoseconds / kInASecond), 1);
}

std::string decode_text(Dtype dtype, std::span<const char> bytes) {
  if (dtype.kind == 'M') return decode_date(dtype, element<std::int64_t>(bytes, 0));
  std::string text(bytes.begin(), bytes.end());
  if (dtype.kind == 'U') {
    std::u32string wide(bytes.size() / 4, 0);
    std::memcpy(wide.data(), bytes.data(), bytes.size());
    text = boost::locale::conv::utf_to_utf<char>(wide);
  }
  text.resize(text.find_last_not_of('\0') + 1);
  return text;
}

}  // namespace

std::string Dtype::name() const {
  if (is_text()) return kind == 'M' ? "datetime64" : "text";
  if (kind == 'b') return "bool";
  return fmt::format("{}{}{}", kind == 'u' ? "u" : "", kind == 'f' ? "float" : "int", 8 * bytes);
}

std::uint64_t Array::size() const {
  std::uint64_t product = 1;
  for (const std::uint64_t length : shape) product = capped_product({product, length});
  return product;
}

std::string Array::describe() const {
  std::vector<std::string> lengths;
  std::ranges::transform(shape, std::back_inserter(lengths), commas);
  if (lengths.empty()) lengths.emplace_back("1");
  return fmt::format("{} {}", fmt::join(lengths, " x "), dtype.name());
}

std::unique_ptr<Stream> Array::open(std::uint64_t first) const {
  std::unique_ptr<Stream> stream = member ? open_member(file, *member) : open_plain(file);
  stream->skip(offset + first * dtype.bytes);
  return stream;
}

void Array::read(Stream& stream, std::span<char> out) const {
  if (stream.read(out) != out.size()) fail(Kind::kInvalid, "{} is cut short. Copy it again.", name);
}

Array open_npy(const Path& file, const std::optional<Member>& member) {
  Array array{.name = file, .file = file, .dtype = {}, .shape = {}, .member = member};
  if (member) array.name += ":" + Path(member->name).stem().native();
  const std::unique_ptr<Stream> stream = array.open(0);
  const std::string start = stream->read_text(8);
  if (start.size() < 8 || !start.starts_with("\x93NUMPY")) Header("", array.name).damaged();
  std::uint32_t length = 0;
  const std::span length_bytes(reinterpret_cast<char*>(&length), start[6] == 1 ? 2 : 4);
  array.read(*stream, length_bytes);
  const Header header(stream->read_text(std::min<std::uint64_t>(length, kLongestHeader)),
                      array.name);
  array.dtype = header.dtype();
  array.fortran_order = header.fortran_order();
  array.shape = header.shape();
  array.offset = start.size() + length_bytes.size() + length;

  const std::uint64_t needed = array.offset + capped_product({array.size(), array.dtype.bytes});
  const std::uint64_t held = member ? member->bytes : InputFile(file).size();
  if (held != needed) {
    fail(Kind::kInvalid, "{} holds {}, but its header says {}, which takes {}.\n{}", array.name,
         counted(held, "byte"), array.describe(), commas(needed),
         held < needed
             ? "It was probably cut short by a full disk or an interrupted copy. Copy it again."
             : "Were several arrays saved to one file? Join them with numpy.concatenate first.");
  }
  return array;
}

void decode_floats(Dtype dtype, std::span<char> bytes, std::span<float> out) {
  to_little_endian(dtype, bytes);
  if (dtype.kind == 'f' && dtype.bytes == sizeof(Half)) {
    to_float({reinterpret_cast<const Half*>(bytes.data()), out.size()}, out);
    return;
  }
  with_type(dtype, [&]<class T>(T /*zero*/) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = static_cast<float>(element<T>(bytes, i));
  });
}

void decode_column(Dtype dtype, std::span<char> bytes, std::size_t stride, Column& out,
                   std::deque<std::string>& texts) {
  out.clear();
  if (dtype.kind == 'f' && dtype.bytes == sizeof(Half)) {
    std::vector<float> values(bytes.size() / sizeof(Half));
    decode_floats(dtype, bytes, values);
    for (std::size_t i = 0; i < values.size(); i += stride) out.cells.emplace_back(values[i]);
    return;
  }
  to_little_endian(dtype, bytes);
  if (!dtype.is_text()) {
    with_type(dtype, [&]<class T>(T /*zero*/) { decode_numbers<T>(bytes, stride, out); });
    return;
  }
  for (std::size_t at = 0; at < bytes.size(); at += stride * dtype.bytes) {
    out.add(
        std::string_view(texts.emplace_back(decode_text(dtype, bytes.subspan(at, dtype.bytes)))));
  }
}

}  // namespace millrace::importers
