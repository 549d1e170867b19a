# Builds match records, takes them through text and back, and ranks the players.
#   jq -n --argjson count 35000 -f scores.jq
[range($count) | {player: "player-\(. * 7919 % 1009)", score: (. % 97), tags: ["map-\(. % 13)", "mode-\(. % 3)"]}]
| map(tojson | fromjson)
| group_by(.player)
| map({player: .[0].player, total: (map(.score) | add), tags: (map(.tags[]) | unique | join(","))})
| max_by(.total)
