#include "importers/tables/column_names.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace millrace::importers {
namespace {

struct Vocabulary {
  Meaning meaning;
  std::string_view stems;    ///< Each between two spaces.
  std::string_view endings;  ///< That may follow a stem. Likewise.
};

constexpr std::string_view kNodeEndings = " id node nodeid idx index name vertex ";
constexpr std::string_view kSplitEndings = " mask masks idx index ids nodes set ";

constexpr std::array<Vocabulary, 12> kVocabularies{{
    {Meaning::kSource,
     " source src from u head start startid node1 id1 nodea vertex1 citing sender origin ",
     kNodeEndings},
    {Meaning::kTarget,
     " target dst dest destination tgt to v tail end endid node2 id2 nodeb vertex2 cited receiver ",
     kNodeEndings},
    {Meaning::kWeight, " weight weights edgeweight edgeweights w ", ""},
    {Meaning::kId, " id ids node nodes nid vertex vid ", " id ids idx index name names "},
    {Meaning::kLooseId, " name key ", ""},
    {Meaning::kIndex, " index idx indexlevel0 unnamed0 ", ""},
    {Meaning::kLabel, " label labels class target nodelabel nodelabels ", " id name "},
    {Meaning::kLooseLabel, " y category ", ""},
    {Meaning::kSplit, " split ", ""},
    {Meaning::kTrain, " train training idxtrain istrain ", kSplitEndings},
    {Meaning::kValid, " val valid validation idxval idxvalid isval ", kSplitEndings},
    {Meaning::kTest, " test idxtest istest ", kSplitEndings},
}};

bool lists(std::string_view words, std::string_view word) {
  return words.find(' ' + std::string(word) + ' ') != std::string_view::npos;
}

bool matches(std::string_view name, const Vocabulary& words) {
  constexpr std::size_t kLongestStem = 12;
  for (std::size_t stem = 1; stem <= std::min(name.size(), kLongestStem); ++stem) {
    if (lists(words.stems, name.substr(0, stem)) &&
        (stem == name.size() || lists(words.endings, name.substr(stem)))) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::string simplified(std::string_view name) {
  std::string simple;
  for (const unsigned char c : name) {
    if (std::isalnum(c) != 0 || c >= 0x80) simple += static_cast<char>(std::tolower(c));
  }
  return simple;
}

bool name_means(std::string_view name, Meaning meaning) {
  return matches(simplified(name),
                 *std::ranges::find(kVocabularies, meaning, &Vocabulary::meaning));
}

bool is_column_name(std::string_view name) {
  const std::string simple = simplified(name);
  return std::ranges::any_of(kVocabularies,
                             [&](const Vocabulary& words) { return matches(simple, words); });
}

}  // namespace millrace::importers
