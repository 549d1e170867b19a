#!/usr/bin/env bash
# Rolls loot into each player's bag: strings and associative arrays, with no other process.
#   bash loot.sh 40000
declare -A bags
kinds=(sword shield potion scroll gem)
for ((i = 0; i < $1; i++)); do
    player=player$((i * 7919 % 499))
    bag="${bags[$player]} ${kinds[i % 5]}-$((i % 97))"
    ((${#bag} < 200)) || bag=${bag#* * * }
    bags[$player]=${bag/potion/elixir}
done
echo "${#bags[@]} ${bags[player0]}"
