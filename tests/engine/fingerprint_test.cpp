#include "engine/dataset/fingerprint.h"

#include "base/arithmetic.h"
#include "tests/support/errors.h"
#include "tests/support/files.h"

namespace millrace {
namespace {

TEST(Fingerprint, OneChangedByteOrTwoSwappedPiecesChangeTheDigest) {
  std::vector<std::byte> bytes(32 * kMiB + 1);
  bytes[5] = std::byte{1};
  const std::string before = digest_of(bytes);
  bytes.back() = std::byte{1};
  EXPECT_NE(digest_of(bytes), before);
  bytes.back() = std::byte{0};
  EXPECT_EQ(digest_of(bytes), before);
  std::swap(bytes[5], bytes[16 * kMiB + 5]);
  EXPECT_NE(digest_of(bytes), before);
}

TEST(Fingerprint, ASampleCoversAllOfASmallFile) {
  const TempDir dir;
  const std::string text(100'000, 'a');
  write_text(dir / "file", text);
  const std::string before = sampled_digest_of(InputFile(dir / "file"));
  for (const std::size_t at : {0, 16'383, 16'384, 99'999}) {
    write_text(dir / "file", std::string(text).replace(at, 1, "b"));
    EXPECT_NE(sampled_digest_of(InputFile(dir / "file")), before) << at;
  }
}

TEST(Fingerprint, OnlyPartsThatBothHaveAreCompared) {
  EXPECT_EQ(first_difference({{"a", "1"}, {"b", "2"}}, {{"b", "2"}, {"c", "3"}}), std::nullopt);
  EXPECT_EQ(first_difference({{"a", "1"}, {"b", "2"}}, {{"b", "3"}}), "b");
}

}  // namespace
}  // namespace millrace
