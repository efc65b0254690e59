#include "commands/last_proof.hpp"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/sha256.hpp"

namespace tpuport::commands {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr int kFormat = 1;

fs::path record_path() {
  return support::cache_directory() / "proofs" /
         (support::sha256_hex(fs::current_path().string()) + ".json");
}

}  // namespace

std::optional<LastProof> last_proof() {
  if (!fs::exists(record_path())) return std::nullopt;
  try {
    const json record = json::parse(support::read_file(record_path()));
    if (record.at("format") != kFormat) return std::nullopt;
    LastProof proof{.script_line = record.at("script_line"),
                    .shapes = record.at("shapes"),
                    .synthetic_shapes = record.at("synthetic_shapes")};
    if (record.contains("python")) proof.python = record["python"];
    return proof;
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

void remember(LastProof proof) {
  if (const auto earlier = last_proof(); earlier && proof.shapes.empty()) {
    proof.shapes = earlier->shapes;
  }
  json record = {{"format", kFormat},
                 {"script_line", proof.script_line},
                 {"shapes", proof.shapes},
                 {"synthetic_shapes", proof.synthetic_shapes}};
  if (proof.python) record["python"] = *proof.python;
  std::error_code error;
  const fs::path folder = record_path().parent_path();
  fs::create_directories(folder, error);
  // A script's arguments may hold a token.
  fs::permissions(folder, fs::perms::owner_all, error);
  try {
    support::write_file(record_path(), record.dump(2, ' ', false, json::error_handler_t::replace));
  } catch (const support::Error&) {
    return;  // A cache that cannot be written must not cost the user a finished proof.
  }
}

}  // namespace tpuport::commands
