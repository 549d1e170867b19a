-- Allocates from tables, strings, coroutines, errors and callbacks through C.
for round = 1, 300 do
  local words = {}
  for i = 1, 50 do words[i] = { name = ("word %d"):format(i * 7919 % round) } end
  table.sort(words, function(a, b) return a.name:upper() < b.name:upper() end)
  local next_word = coroutine.wrap(function()
    for _, word in ipairs(words) do coroutine.yield(word.name:gsub("%d", function(d) return d:rep(30) end)) end
  end)
  assert(not pcall(function() error(next_word() .. load("return " .. round)()) end))
end
