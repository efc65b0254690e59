#include "cli/mcp.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <thread>

#include "mcp/server.hpp"
#include "scratch_project.hpp"

namespace tpuport::cli {
namespace {

using mcp::Json;

/// A server whose commands print a fixed text, and run nothing.
class Rig {
 public:
  explicit Rig(std::string output)
      : server_(
            {.program = "tpuport", .root = std::filesystem::canonical(project_.root())},
            mcp_tools(), [this](const std::string& line) { said.push_back(line); },
            [output = std::move(output)](const support::Command& command) {
              command.on_error_line("10%\r20%");
              command.on_bytes(output);
              return support::Outcome{.exit_code = 139};
            }) {
    ask(R"({"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18"}})");
  }

  void ask(std::string_view line) {
    said.clear();
    for (server_.handle(line); server_.is_busy(); server_.tick()) std::this_thread::yield();
  }

  std::vector<std::string> said;

 private:
  ScratchProject project_{{{"train.py", ""}}};
  mcp::Server server_;
};

Json call_of(const mcp::Tool& tool) {
  Json arguments = Json::object();
  for (const mcp::Parameter& parameter : tool.parameters) {
    const std::array<Json, 5> samples = {true, 3, 2.5, ".", Json::array({"train.py"})};
    arguments[parameter.name] = samples.at(std::to_underlying(*parameter.type));
  }
  return {{"jsonrpc", "2.0"},
          {"id", 1},
          {"method", "tools/call"},
          {"params", {{"name", tool.name}, {"arguments", arguments}}}};
}

TEST(Mcp, ACommandThatCrashesIsAnErrorWithItsLastWords) {
  Rig rig("{\"verdict\": ");
  rig.ask(call_of(mcp_tools().front()).dump());
  const Json result = Json::parse(rig.said.back())["result"];
  EXPECT_EQ(result["isError"], true);
  EXPECT_EQ(result["structuredContent"]["error"]["cause"],
            "the command ended with code 139 and no result\n20%");
}

TEST(Mcp, AnyMutationOfACallGetsAtMostOneAnswerAndNoInternalError) {
  const std::vector<Json> oddities = Json::parse(
      R"([null, true, -1, 1e308, 18446744073709551615, "", "-", "..", "\u0000", "/", "audit-1",
          "audit-1/findings@0", "audit-1/findings/99999999999999999999@1", [], [[]], [""], {}])");
  Rig rig(R"({"findings": []})");
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  for (const mcp::Tool& tool : mcp_tools()) {
    const Json call = call_of(tool);
    const Json leaves = call.flatten();
    for (int round = 0; round < 60; ++round) {
      Json changed = call;
      const auto leaf = std::next(leaves.begin(), static_cast<int>(random() % leaves.size()));
      const Json::json_pointer at(leaf.key());
      changed[round % 4 == 0 ? at.parent_pointer() : at] = oddities[random() % oddities.size()];
      std::string line = changed.dump();
      if (round % 3 == 0) line[random() % line.size()] = static_cast<char>(random());

      rig.ask(line);
      ASSERT_LE(rig.said.size(), 1U) << line;
      if (rig.said.empty()) continue;
      Json answer = Json::parse(rig.said[0]);
      ASSERT_NE(answer.contains("result"), answer.contains("error")) << line;
      ASSERT_NE(answer["error"]["code"], -32603) << line << '\n' << rig.said[0];
    }
  }
}

}  // namespace
}  // namespace tpuport::cli
