#include <algorithm>
#include <array>

#include "fit/advice.hpp"
#include "report/fit.hpp"
#include "report/review.hpp"
#include "support/text.hpp"

namespace tpuport::report {
namespace {

using fit::ChipFit;
using fit::size_text;

struct Part {
  std::string_view style;
  std::string_view name;
  std::int64_t fit::Memory::* bytes;
};

constexpr std::array kParts = {Part{"weights", "weights", &fit::Memory::weights},
                               Part{"optimizer", "optimizer", &fit::Memory::optimizer},
                               Part{"kept", "batches and other state", &fit::Memory::kept},
                               Part{"temporaries", "temporaries", &fit::Memory::temporaries}};

Html memory_row(const ChipFit& chip) {
  const fit::Memory memory = chip.memory();
  const std::int64_t usable = chip.chip->usable_bytes_per_device();
  const auto whole = static_cast<double>(std::max(usable, memory.total()));
  Html bar;
  for (const Part& part : kParts) {
    if (memory.*part.bytes == 0) continue;
    bar += Html(R"(<i class="{}" style="width:{:.2f}%" title="{}: {}"></i>)", part.style,
                100 * static_cast<double>(memory.*part.bytes) / whole, part.name,
                size_text(memory.*part.bytes));
  }
  return Html(R"(<div class="chip"><p><b>{}</b> <span class="tag {}">{}</span> {} of {}</p>)"
              R"(<div class="bar">{}</div></div>)"
              "\n",
              chip.name(), verdict_name(chip.verdict),
              support::replace_all(verdict_name(chip.verdict), "-", " "),
              chip.graphs.empty() ? "no figure" : range_text(memory.total(), memory.uncertain),
              size_text(usable), bar);
}

}  // namespace

Html review_memory(const fit::Result& sizing) {
  Html all;
  std::vector<std::string> remarks = estimate_notes(sizing);
  remarks.insert(remarks.end(), sizing.notes.begin(), sizing.notes.end());
  if (!sizing.unsized.empty()) remarks.insert(remarks.begin(), sizing.unsized);
  for (const ChipFit& chip : sizing.chips) {
    all += memory_row(chip);
    const auto remark = [&](std::string_view text) {
      if (!text.empty()) remarks.push_back(fmt::format("{}: {}", chip.name(), text));
    };
    remark(chip.failure);
    for (const fit::Obstacle& refusal : chip.refusals) remark(refusal.cause);
    std::ranges::for_each(chip.advice, remark);
  }
  Html legend;
  for (const Part& part : kParts) {
    legend += Html(R"(<span><i class="key {}"></i>{}</span>)", part.style, part.name);
  }
  return Html(R"({}<p class="legend">{}</p>)"
              R"(<p class="quiet">{}</p>{})",
              all, legend,
              sizing.is_estimate
                  ? "Estimated without the TPU compiler. Each bar shows the top of the range."
                  : "Compiled for each chip by the TPU compiler, and not run on one.",
              bullets(remarks));
}

Html review_cost(const fit::Result& sizing) {
  Html rows;
  std::vector<std::string> remarks = host_notes(sizing);
  for (const ChipFit& chip : sizing.chips) {
    if (!chip.why_no_time.empty()) {
      remarks.push_back(fmt::format("No time for {}: {}.", chip.name(), chip.why_no_time));
    }
    if (!chip.time) continue;
    for (const fit::Cost& cost : chip.time->costs) {
      rows += Html(R"(<tr><th>{} {}<td>{:.3g} ms<td>{}<td>{}<td class="quiet">{})"
                   "\n",
                   chip.name(), provisioning_name(cost.model), 1000 * chip.time->seconds,
                   dollars_text(cost.per_thousand_steps), dollars_text(cost.price.per_hour),
                   cost.price.source);
    }
  }
  if (rows.empty()) return bullets(remarks);
  return Html(R"(<div class="scroll"><table>)"
              "<tr><th><th>step<th>1,000 steps<th>hour<th>prices\n{}</table></div>"
              R"(<p class="quiet">Estimated from the compiler’s count of cycles, )"
              "without the host’s work.</p>{}",
              rows, bullets(remarks));
}

}  // namespace tpuport::report
