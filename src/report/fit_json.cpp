#include <nlohmann/json.hpp>

#include "project/secrets.hpp"
#include "report/fit.hpp"

namespace tpuport::report {
namespace {

Json or_null(const std::string& text) {
  return text.empty() ? Json() : Json(text);
}

/// The object, with `path` and `line` added.
Json placed(Json object, const finding::Location& location) {
  object["path"] = or_null(location.path);
  object["line"] = location.path.empty() ? Json() : Json(location.line);
  return object;
}

template <typename Item>
Json array_of(const std::vector<Item>& items);

Json describe(const fit::Obstacle& obstacle) {
  return placed(
      {{"cause", project::mask_secrets(obstacle.cause)}, {"next_step", obstacle.next_step}},
      obstacle.location);
}

Json describe(const fit::GraphFit& graph) {
  return placed({{"name", graph.name},
                 {"hbm_bytes", graph.memory.total()},
                 {"least_hbm_bytes", graph.memory.least()},
                 {"outside_bytes", graph.outside},
                 {"recomputations", graph.recomputations}},
                graph.location);
}

Json describe(const fit::LargeBuffers& buffers) {
  return placed({{"shape", buffers.shape},
                 {"count", buffers.count},
                 {"bytes", buffers.bytes},
                 {"padding_bytes", buffers.padding},
                 {"are_inputs", buffers.are_inputs},
                 {"are_gradients", buffers.are_gradients},
                 {"layer", or_null(buffers.layer)}},
                buffers.location);
}

Json describe(const fit::Cost& cost) {
  return {{"provisioning", provisioning_name(cost.model)},
          {"usd_per_hour", cost.price.per_hour},
          {"usd_per_1000_steps", cost.per_thousand_steps},
          {"price_source", cost.price.source}};
}

Json describe(const fit::Trial& trial) {
  return {{"value", trial.value},
          {"verdict", verdict_name(trial.verdict)},
          {"hbm_bytes", trial.memory.total()}};
}

Json describe(const fit::StepTime& time) {
  return {{"is_estimate", true},
          {"step_seconds", time.seconds},
          {"bound", time.bound()},
          {"compute_seconds", time.compute_seconds},
          {"memory_seconds", time.memory_seconds},
          {"costs", array_of(time.costs)}};
}

Json describe(const fit::Search& search) {
  return {{"largest", search.largest == 0 ? Json() : Json(search.largest)},
          {"cut_short", or_null(search.cut_short)},
          {"trials", array_of(search.trials)}};
}

Json describe(const fit::ChipFit& chip) {
  const fit::Memory memory = chip.memory();
  return {
      {"chip", chip.name()},
      {"chip_count", chip.chip_count},
      {"fits", runs(chip.verdict)},
      {"verdict", verdict_name(chip.verdict)},
      {"hbm_bytes", chip.graphs.empty() ? Json() : Json(memory.total())},
      {"least_hbm_bytes", chip.graphs.empty() ? Json() : Json(memory.least())},
      {"step_flops", chip.flops > 0 ? Json(chip.flops) : Json()},
      {"usable_bytes", chip.chip->usable_bytes_per_device()},
      {"weight_bytes", memory.weights},
      {"optimizer_bytes", memory.optimizer},
      {"kept_bytes", memory.kept},
      {"temporary_bytes", memory.temporaries},
      {"graphs", array_of(chip.graphs)},
      {"buffers", array_of(chip.buffers)},
      {"refusals", array_of(chip.refusals)},
      {"failure", or_null(chip.failure)},
      {"advice", chip.advice},
      {"time", chip.time ? describe(*chip.time) : Json()},
      {"why_no_time", or_null(chip.why_no_time)},
      {"host_seconds", chip.host_seconds ? Json(*chip.host_seconds) : Json()},
      {"why_no_host_time", or_null(chip.why_no_host_time)},
      {"limited_by", or_null(std::string(chip.limited_by()))},
      {"search", chip.search ? describe(*chip.search) : Json()},
  };
}

template <typename Item>
Json array_of(const std::vector<Item>& items) {
  Json array = Json::array();
  for (const Item& item : items) array.push_back(describe(item));
  return array;
}

}  // namespace

Json fit_json(const fit::Result& result) {
  Json document = envelope("fit");
  document["method"] = result.is_estimate ? "estimated" : "compiled";
  document["capture"] = result.is_dry ? "dry" : "executed";
  document["chips"] = array_of(result.chips);
  document["obstacle"] = result.obstacle ? describe(*result.obstacle) : Json();
  document["unsized"] = or_null(result.unsized);
  document["notes"] = result.notes;
  return document;
}

}  // namespace tpuport::report
