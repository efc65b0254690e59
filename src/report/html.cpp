#include "report/html.hpp"

#include "project/secrets.hpp"
#include "support/terminal.hpp"
#include "support/text.hpp"

namespace tpuport::report {

std::string Html::escaped(std::string_view text) {
  std::string markup;
  for (const char character : support::printable(project::mask_secrets(text), "\t\n")) {
    if (std::string_view("<>&\"'").contains(character)) {
      markup += fmt::format("&#{};", static_cast<int>(character));
    } else {
      markup += character;
    }
  }
  return markup;
}

Html prose(std::string_view text) {
  const std::string masked = project::mask_secrets(text);
  const std::vector<std::string_view> pieces = support::split(masked, '`');
  if (pieces.size() % 2 == 0) return Html("{}", text);
  Html sentence;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    sentence += i % 2 == 0 ? Html("{}", pieces[i]) : Html("<code>{}</code>", pieces[i]);
  }
  return sentence;
}

Html bullets(const std::vector<std::string>& items) {
  Html list;
  for (const std::string& item : items) list += Html("<li>{}</li>", prose(item));
  return list.empty() ? list : Html("<ul>{}</ul>\n", list);
}

Html section(std::string_view id, std::string_view heading, const Html& body) {
  if (body.empty()) return {};
  return Html("<section id=\"{}\"><h2>{}</h2>\n{}</section>\n", id, heading, body);
}

}  // namespace tpuport::report
