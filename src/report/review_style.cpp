#include "report/review.hpp"

namespace tpuport::report {

std::string_view review_style() {
  return R"css(
:root {
  color-scheme: light dark;
  --page: #fff; --panel: #f5f6f8; --rule: #d9dde3; --text: #1b1f24; --quiet: #59616c;
  --good: #17692f; --bad: #b3261e; --warn: #815700;
  --blue: #1f63c6; --orange: #c75a00; --teal: #0c8a84; --purple: #8250c8;
  --added: #e2f6e6; --removed: #fde8e6;
}
@media (prefers-color-scheme: dark) {
  :root {
    --page: #14171b; --panel: #1e2329; --rule: #373e47; --text: #e4e8ed; --quiet: #a0a9b4;
    --good: #63cf82; --bad: #ff8f85; --warn: #e5b94e;
    --blue: #6aa9ff; --orange: #ffa25c; --teal: #4fd1c5; --purple: #b99af5;
    --added: #173523; --removed: #43211f;
  }
}
* { box-sizing: border-box; }
body { margin: 0; background: var(--page); color: var(--text); font: 15px/1.5 system-ui, sans-serif; }
main { max-width: 1080px; margin: auto; padding: 28px 18px; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 28px; line-height: 1.2; }
h2 { margin: 34px 0 12px; padding-bottom: 4px; border-bottom: 1px solid var(--rule); font-size: 19px; }
h3 { margin: 18px 0 6px; font-size: 15px; }
p, ul { margin: 8px 0; }
ul { padding-left: 20px; }
code, pre { font: 13px/1.5 ui-monospace, Menlo, Consolas, monospace; }
pre { margin: 6px 0; padding: 6px 10px; border-radius: 6px; background: var(--panel); overflow-x: auto; tab-size: 4; }
footer { margin-top: 36px; }
.quiet, footer, dt, dd, .legend { color: var(--quiet); font-size: 13px; }

#verdict { margin: 16px 0; padding: 12px 16px; border-left: 5px solid var(--tone); border-radius: 6px; background: var(--panel); font-size: 17px; }
#verdict b { color: var(--tone); }
.passed, .fits { --tone: var(--good); }
.failed, .too-big, .refused, .breaks, .silently-wrong { --tone: var(--bad); }
.inconclusive, .tight, .unknown, .slow { --tone: var(--warn); }
.advice { --tone: var(--quiet); }
.tag { padding: 0 7px; border: 1px solid; border-radius: 10px; color: var(--tone); font-size: 12px; white-space: nowrap; }

.tiles, .plots, .columns { display: grid; gap: 12px 24px; margin: 0; grid-template-columns: repeat(auto-fit, minmax(min(280px, 100%), 1fr)); }
.tiles { gap: 12px; margin-top: 16px; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); }
.tiles div { padding: 10px 14px; border: 1px solid var(--rule); border-radius: 6px; }
dd { margin: 0; }
dd b { display: block; color: var(--text); font-size: clamp(17px, 4.5vw, 22px); }

figure { max-width: 460px; margin: 0; }
figcaption { font-weight: 600; }
svg { display: block; width: 100%; }
svg text { fill: var(--quiet); font-size: 11px; }
.grid { stroke: var(--rule); }
.line { fill: none; stroke: var(--tone); stroke-width: 2.5; stroke-linecap: round; stroke-linejoin: round; }
.line.other { stroke-width: 2; stroke-dasharray: 3 5; }
.main, .weights { --tone: var(--blue); }
.other, .temporaries { --tone: var(--orange); }
.optimizer { --tone: var(--teal); }
.kept { --tone: var(--purple); }
.legend { display: flex; flex-wrap: wrap; gap: 0 16px; }
.key { display: inline-block; width: 16px; margin: 0 6px 3px 0; border-top: 3px solid var(--tone); }
.key.other { border-top-style: dotted; }
.bar { display: flex; height: 16px; border: 1px solid var(--rule); border-radius: 4px; background: var(--panel); overflow: hidden; }
.bar i { min-width: 2px; background: var(--tone); }
.chip p { margin: 10px 0 4px; }

.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap; }
th, td { padding: 4px 12px; border-bottom: 1px solid var(--rule); text-align: right; }
th:first-child { padding-left: 0; text-align: left; }
details { margin: 6px 0; }
summary { cursor: pointer; }
.found { list-style: none; }
.diff { padding: 0; }
.diff code { display: block; width: max-content; min-width: 100%; }
.diff span { display: block; min-height: 1.5em; padding: 0 10px; }
.added { background: var(--added); }
.removed { background: var(--removed); }
.hunk { color: var(--quiet); }
)css";
}

}  // namespace tpuport::report
