#include "importers/io/stream.h"

#include <arrow/io/compressed.h>
#include <arrow/io/file.h>
#include <arrow/util/compression.h>
#include <zip.h>

#include <algorithm>
#include <array>
#include <optional>

#include "base/arithmetic.h"
#include "importers/io/arrow_status.h"

namespace millrace::importers {
namespace {

constexpr std::int64_t kMostMembers = 100'000;

class PlainStream final : public Stream {
 public:
  explicit PlainStream(const Path& file) : file_(file) {}

  std::size_t read(std::span<char> out) override {
    out = out.first(std::min(out.size(), file_.size() - position_));
    file_.read(position_, out);
    position_ += out.size();
    return out.size();
  }

  std::uint64_t consumed() const override { return position_; }
  void skip(std::uint64_t bytes) override {
    position_ += std::min(bytes, file_.size() - position_);
  }

 private:
  InputFile file_;
  std::uint64_t position_ = 0;
};

class PackedStream final : public Stream {
 public:
  PackedStream(const Path& file, arrow::Compression::type packing)
      : name_(file),
        codec_(value_of(arrow::util::Codec::Create(packing), name_)),
        raw_(value_of(arrow::io::ReadableFile::Open(name_), name_)),
        unpacked_(value_of(arrow::io::CompressedInputStream::Make(codec_.get(), raw_), name_)) {}

  std::size_t read(std::span<char> out) override {
    return value_of(unpacked_->Read(std::ssize(out), out.data()), name_);
  }

  std::uint64_t consumed() const override { return value_of(raw_->Tell(), name_); }

 private:
  std::string name_;
  std::unique_ptr<arrow::util::Codec> codec_;
  std::shared_ptr<arrow::io::ReadableFile> raw_;
  std::shared_ptr<arrow::io::CompressedInputStream> unpacked_;
};

std::optional<arrow::Compression::type> packing_of(const Path& file) {
  const std::string head = PlainStream(file).read_text(10);
  if (head.starts_with("\x1F\x8B")) return arrow::Compression::GZIP;
  if (head.starts_with("BZh") && head.ends_with("1AY&SY")) return arrow::Compression::BZ2;
  if (head.starts_with("\x28\xB5\x2F\xFD")) return arrow::Compression::ZSTD;
  return std::nullopt;
}

[[noreturn]] void fail_zip(const Path& archive, std::string_view reason) {
  fail(Kind::kInvalid,
       "cannot read the archive {}: {}.\nIt is damaged or cut short. Copy it again.",
       archive.native(), reason);
}

using Zip = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Zip open_zip(const Path& archive) {
  int code = 0;
  Zip zip(zip_open(archive.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (!zip) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string reason = zip_error_strerror(&error);
    zip_error_fini(&error);
    fail_zip(archive, reason);
  }
  return zip;
}

class MemberStream final : public Stream {
 public:
  MemberStream(Path archive, const Member& member)
      : archive_(std::move(archive)),
        zip_(open_zip(archive_)),
        file_(zip_fopen(zip_.get(), member.name.c_str(), 0), zip_fclose),
        size_(member.bytes) {
    if (!file_) fail_zip(archive_, zip_strerror(zip_.get()));
  }

  std::size_t read(std::span<char> out) override {
    const std::size_t got = fetch(out);
    position_ += got;
    // libzip compares the checksum only when it is asked for more than there is.
    if (std::array<char, 1> more{}; position_ == size_) fetch(more);
    return got;
  }

  std::uint64_t consumed() const override { return position_; }

 private:
  std::size_t fetch(std::span<char> out) {
    std::size_t filled = 0;
    while (filled < out.size()) {
      const zip_int64_t got = zip_fread(file_.get(), &out[filled], out.size() - filled);
      if (got < 0) fail_zip(archive_, zip_file_strerror(file_.get()));
      if (got == 0) break;
      filled += got;
    }
    return filled;
  }

  Path archive_;
  Zip zip_;
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
  std::uint64_t size_;
  std::uint64_t position_ = 0;
};

}  // namespace

void Stream::skip(std::uint64_t bytes) {
  std::vector<char> scrap(std::min(bytes, kMiB));
  while (bytes > 0) {
    const std::size_t got = read(std::span(scrap).first(std::min(bytes, kMiB)));
    if (got == 0) return;
    bytes -= got;
  }
}

std::string Stream::read_text(std::size_t most) {
  std::string text(most, '\0');
  text.resize(read(text));
  return text;
}

std::unique_ptr<Stream> open_plain(const Path& file) {
  return std::make_unique<PlainStream>(file);
}

std::unique_ptr<Stream> open_unpacked(const Path& file) {
  if (const auto packing = packing_of(file)) return std::make_unique<PackedStream>(file, *packing);
  return open_plain(file);
}

bool is_packed(const Path& file) {
  return packing_of(file).has_value();
}

double packing_ratio(const Path& file) {
  if (!is_packed(file)) return 1;
  const std::unique_ptr<Stream> stream = open_unpacked(file);
  std::vector<char> piece(kMiB);
  std::size_t bytes = 1;
  // Enough that what Arrow reads ahead makes little difference.
  for (int pieces = 0; pieces < 16; ++pieces) bytes += stream->read(piece);
  return static_cast<double>(stream->consumed()) / static_cast<double>(bytes);
}

std::vector<Member> list_members(const Path& archive) {
  const Zip zip = open_zip(archive);
  std::vector<Member> members(std::min(zip_get_num_entries(zip.get(), 0), kMostMembers));
  for (std::size_t i = 0; i < members.size(); ++i) {
    zip_stat_t status;
    if (zip_stat_index(zip.get(), i, 0, &status) != 0) fail_zip(archive, zip_strerror(zip.get()));
    members[i] = {status.name, status.size};
  }
  return members;
}

std::unique_ptr<Stream> open_member(const Path& archive, const Member& member) {
  return std::make_unique<MemberStream>(archive, member);
}

}  // namespace millrace::importers
