// Work for a compiler, whose deep recursion gives a profiler a great many distinct stacks. It is never run.
//   g++ -std=c++20 -DLARGE=1 -S systems.cpp
#include <cstddef>

struct Component {
    int priority;
};

int total_priority(const Component *components, std::size_t count)
{
    return count ? components->priority + total_priority(components + 1, count - 1) : 0;
}

#if LARGE
#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <sstream>
#include <string>
#include <tuple>
#include <unordered_map>
#include <variant>
#include <vector>

using Value = std::variant<int, double, std::string, std::vector<std::string>>;

std::size_t schedule(std::vector<Component> components, const std::vector<std::string> &names)
{
    std::ranges::stable_sort(components, std::greater<>(), &Component::priority);
    std::map<std::string, std::shared_ptr<Component>> by_name;
    std::unordered_map<int, std::deque<std::tuple<std::string, std::optional<Value>>>> by_priority;
    auto named = names | std::views::filter([](const auto &name) { return !name.empty(); }) | std::views::reverse |
                 std::views::transform([](const auto &name) { return name + ".system"; }) | std::views::take(64);
    for (const std::string &name : named) {
        by_name[name] = std::make_shared<Component>(components.front());
        by_priority[by_name[name]->priority].emplace_back(name, Value(names));
    }
    return by_name.size() + by_priority.size();
}

std::string describe(const Value &a, const Value &b)
{
    std::ostringstream out;
    std::visit([&](const auto &x, const auto &y) { out << sizeof x << ' ' << sizeof y; }, a, b);
    return out.str();
}
#endif
