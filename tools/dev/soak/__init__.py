"""The soak that tools/soak runs.

rig        what the parts share: the collector, the command, and the counts and faults so far
load       the titles and the query clients
collector  kills collectors, then watches the last one for growth
sessions   holds each session in the store against what its title did
"""
