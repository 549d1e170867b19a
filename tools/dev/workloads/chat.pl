# Parses and indexes a chat log: strings, regular expressions and nested hashes.
#   perl chat.pl 200000
use strict;
use warnings;

my (%words, %recent);
for my $i (1 .. $ARGV[0]) {
    my $line = sprintf '[%d] player%d: found item-%d near zone-%d', $i, $i * 7919 % 1009, $i % 4001, $i % 53;
    my ($time, $player, $text) = $line =~ /^\[(\d+)\] (\w+): (.*)$/ or die "bad line: $line";
    my @words = map { ucfirst } split / /, $text;
    $words{$_}++ for @words;
    push @{ $recent{$player} }, { time => $time, words => \@words };
    shift @{ $recent{$player} } if @{ $recent{$player} } > 20;
}
print scalar(keys %words), ' ', scalar(map { @$_ } values %recent), "\n";
