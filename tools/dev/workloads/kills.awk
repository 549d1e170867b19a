# Tallies a kill feed: splitting, joining and arrays of arrays.
#   gawk -v count=300000 -f kills.awk
BEGIN {
    for (i = 1; i <= count; i++) {
        line = sprintf("player%d,player%d,weapon-%d", i * 7919 % 503, i * 31 % 499, i % 17)
        split(line, field, ",")
        kills[field[1]][toupper(field[3])]++
        last[field[2]] = field[1] " with " field[3]
    }
    print length(kills), length(last), last["player1"]
}
