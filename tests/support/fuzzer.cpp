#include "tests/support/fuzzer.h"

#include <gtest/gtest.h>

#include <array>
#include <cstdlib>

namespace millrace {
namespace {

using namespace std::string_view_literals;

// clang-format off
constexpr std::array kTokens{
    ","sv, ";"sv, "\t"sv, " "sv, R"(")"sv, R"("")"sv, "\n"sv, "\r"sv, "\r\n"sv, "#"sv, "%"sv, "-"sv,
    "."sv, "["sv, "]"sv, "("sv, ")"sv, "{"sv, "}"sv, ":"sv, "&a"sv, "*a"sv, "\\"sv, "'"sv, "0"sv,
    "1"sv, "7"sv, "e9"sv, "nan"sv, "inf"sv, "true"sv, "null"sv, "id"sv, "label"sv, "source"sv,
    "split"sv, "\0"sv, "\xFF"sv, "\xEF\xBB\xBF"sv, "4294967296"sv, "9223372036854775808"sv,
    "99999999999999999999"sv, ">"sv, "U"sv, "f"sv, "u"sv, "True"sv, "\xFF\xFF\xFF\x7F"sv};
// clang-format on

}  // namespace

Fuzzer::Fuzzer() : random_(static_cast<std::uint64_t>(GTEST_FLAG_GET(random_seed))) {}

void Fuzzer::run(const std::vector<Files>& samples,
                 const std::function<std::string(const Files&)>& attempt) {
  const char* const asked = secure_getenv("MILLRACE_FUZZ_ROUNDS");
  const int rounds = asked ? std::stoi(asked) : 200;
  for (const Files& sample : samples) ASSERT_EQ(attempt(sample), "");
  int refused = 0;
  for (int round = 0; round < rounds && !testing::Test::HasFailure(); ++round) {
    Files files = samples[below(samples.size())];
    std::string& victim = std::next(files.begin(), static_cast<int>(below(files.size())))->second;
    for (std::size_t changes = 1 + below(3); changes > 0; --changes) damage(victim);
    SCOPED_TRACE(testing::PrintToString(files));
    EXPECT_NO_THROW(refused += static_cast<int>(!attempt(files).empty()));
  }
  // Otherwise the damage is too slight or too heavy to explore the readers.
  EXPECT_GT(refused, rounds / 50);
  EXPECT_LT(refused, rounds - rounds / 50);
}

void Fuzzer::damage(std::string& bytes) {
  const std::size_t at = below(bytes.size() + 1);
  const std::string_view token = kTokens.at(below(kTokens.size()));
  if (bytes.starts_with("\x93NUMPY") && below(2) == 0) {
    // An array of another length is refused at once, so its values need changes of their own.
    bytes[bytes.size() - 1 - below(std::min<std::size_t>(bytes.size(), 24))] =
        static_cast<char>(below(6) - 1);
    return;
  }
  switch (below(7)) {
    case 0:
      bytes.insert(at, token);
      break;
    case 1:
      bytes.erase(at, 1 + below(8));
      break;
    case 2:
      bytes.insert(at, bytes.substr(below(bytes.size() + 1), below(40)));
      break;
    case 3:
      bytes.resize(at);
      break;
    case 4:
      bytes.replace(at, 1, 1, static_cast<char>(random_()));
      break;
    default:
      bytes.replace(at, token.size(), token);
  }
}

}  // namespace millrace
