// Makes the stacks of ordinary C++ for compare.c: containers, exceptions, threads, and static and thread destructors.
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <regex>
#include <stdexcept>
#include <string>
#include <vector>

namespace
{

struct Farewell {
    std::vector<std::string> words{40, std::string(40, 'x')};
    ~Farewell()
    {
        words.emplace_back(100, 'y');
    }
};

Farewell at_exit;
thread_local Farewell at_thread_exit;

size_t throw_from(int depth)
{
    auto held = std::make_unique<Farewell>();
    if (depth == 0) throw std::runtime_error(held->words.front());
    try {
        return std::function<size_t(int)>(throw_from)(depth - 1) + held->words.size();
    } catch (const std::runtime_error &error) {
        if (depth % 3) throw;
        throw std::runtime_error(std::string(error.what()) + " again");
    }
}

size_t play(int rounds)
{
    std::map<std::string, std::vector<int>> inventory;
    for (int round = 0; round < rounds; round++) {
        try {
            throw_from(round % 8);
        } catch (const std::exception &error) {
            std::regex pattern("(x+)( again)*|[a-z]{2," + std::to_string(2 + round) + "}");
            inventory[std::regex_replace(error.what(), pattern, "$2 of a long enough key")].push_back(round);
        }
    }
    return inventory.size() + at_thread_exit.words.size();
}

} // namespace

int main()
{
    auto first = std::async(std::launch::async, play, 30);
    auto second = std::async(std::launch::async, play, 30);
    return play(30) == first.get() && second.get() > 0 ? 0 : 1;
}
