# Keeps a quest log: arrays, hashes and strings too long to fit in their objects.
#   ruby quests.rb 150000
logs = Hash.new { |all, player| all[player] = [] }
Integer(ARGV[0]).times do |i|
  steps = Array.new(4 + i % 5) { |step| "step #{step} of quest #{i}: " + "go north, " * (i % 7) }
  log = logs[i * 7919 % 1009]
  log << { id: i, steps: steps, text: steps.join("\n").upcase }
  log.shift if log.size > 10
end
puts logs.values.sum { |log| log.sum { |quest| quest[:text].size } }
