#include "report/page.h"

#include <filesystem>

#include "base/error.h"
#include "base/version.h"

namespace millrace {
namespace {

constexpr std::string_view kStart =
    R"(<!doctype html><html lang="en"><meta name="generator" content="Millrace">)";

constexpr std::string_view kHead = R"(
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1b2028; --dim: #586271;
  --rule: #dfe3e9; --main: #1f66c1; --second: #c25a00; --good: #17753f; --bad: #b8302a }
@media (prefers-color-scheme: dark) { :root { --page: #12151a; --card: #1b2028; --ink: #e6e9ee;
  --dim: #9ba6b5; --rule: #323a46; --main: #6aaaf7; --second: #f2a257; --good: #5bc98a; --bad: #f4837c } }
body { background: var(--page); color: var(--ink); font: 15px/1.45 system-ui, sans-serif;
  max-width: 1240px; margin: 0 auto; padding: 16px 16px 40px; overflow-wrap: anywhere }
h1 { font-size: 24px; margin: 8px 0 12px } h2 { font-size: 18px; margin: 28px 0 10px }
h3 { font-size: 15px; margin: 0 0 8px } p { margin: 6px 0 } footer { margin-top: 28px }
figure, .verdict { background: var(--card); border: 1px solid var(--rule); border-radius: 8px;
  margin: 0; padding: 12px 14px; min-width: 0 }
.verdict { border-left: 6px solid var(--dim) } .verdict > strong { font-size: 19px }
.good { border-left-color: var(--good) } .good > strong { color: var(--good) }
.bad { border-left-color: var(--bad) } .bad > strong { color: var(--bad) }
.grid { display: grid; gap: 12px; grid-template-columns: repeat(auto-fit, minmax(min(360px, 100%), 1fr)) }
.wide { grid-column: 1 / -1 } .stack { display: grid; gap: 12px; min-width: 0 }
figcaption, footer, th { color: var(--dim); font-size: 13px } figcaption { margin-top: 8px }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: 4px 14px 4px 0; border-bottom: 1px solid var(--rule);
  overflow-wrap: break-word; max-width: 22em; unicode-bidi: isolate }
.matrix td, .matrix th { padding: 4px 7px; text-align: right; font-size: 13px; max-width: 8em }
.matrix td { background: color-mix(in srgb, var(--main) var(--share), transparent) }
pre { white-space: pre-wrap; margin: 0; font-size: 13px }
.bars { display: grid; grid-template-columns: fit-content(45%) minmax(50px, 1fr) fit-content(35%);
  gap: 5px 10px; align-items: center; font-size: 13px; font-variant-numeric: tabular-nums }
.bars div { position: relative; height: 12px }
.bars i { display: block; height: 100%; background: var(--main); border-radius: 2px }
.bars b { position: absolute; top: -3px; bottom: -3px; border-left: 2px solid var(--ink); margin-left: -1px }
svg { display: block; width: 100%; max-width: 500px } text { fill: var(--dim); font-size: 12px }
path { fill: none; stroke: currentColor; stroke-linecap: round; stroke-linejoin: round }
.rule { color: var(--rule) } .line { stroke-width: 2 } .dots { stroke-width: 8 }
.cloud { stroke-width: 4; opacity: .6 } .guide { color: var(--dim); stroke-dasharray: 4 5; stroke-width: 1.5 }
.c0 { color: var(--main) } .c1 { color: var(--second) } .c2 { color: var(--good) } .c3 { color: #a763d6 }
.c4 { color: var(--bad) } .c5 { color: #1ba0a8 } .c6 { color: #a08c1e } .c7 { color: var(--ink) }
.legend { display: flex; flex-wrap: wrap; gap: 2px 14px; font-size: 13px }
.legend i { display: inline-block; width: 16px; border-top: 3px solid; margin: 0 5px 3px 0 }
.legend .guide { border-top: 2px dashed }
</style>
)";

void refuse_foreign_page(const Path& file) {
  if (is_foreign_page(file))
    fail(Kind::kInvalid, "{} is not from Millrace, and is left as it is. Move it away.",
         file.native());
}

}  // namespace

bool is_foreign_page(const Path& file) {
  if (!entry_exists(file)) return false;
  if (!std::filesystem::is_regular_file(file)) return true;
  const InputFile page(file);
  std::string start(std::min<std::uint64_t>(page.size(), kStart.size()), ' ');
  page.read(0, std::span(start));
  return start != kStart;
}

void check_page_file(const Path& file) {
  refuse_foreign_page(file);
  if (file.filename() == kReportFile && entry_exists(file.parent_path() / "result.json"))
    fail(Kind::kInvalid, "{} is a run's own report. Choose another --report.", file.native());
  check_writable(std::filesystem::absolute(file).parent_path());
}

void write_page(const Path& file, const HtmlPage& page) {
  refuse_foreign_page(file);
  const Html body = Html::element("h1", page.title) + page.body +
                    Html::element("footer", fmt::format("Millrace {}", version()));
  write_atomically(
      std::filesystem::absolute(file),
      fmt::format("{}{}{}\n{}</html>\n", kStart, kHead, Html::element("title", page.title).markup(),
                  Html::element("body", body).markup()));
}

void remove_reports(const Path& folder) {
  for (const char* const name : {kReportFile, kEvaluationFile}) {
    if (!is_foreign_page(folder / name)) std::filesystem::remove(folder / name);
  }
}

}  // namespace millrace
