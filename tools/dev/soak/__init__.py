"""The soak that tools/soak runs.

rig        what the parts share: the collector, the command, and the counts and faults so far
load       the titles and the query clients
collector  kills collectors, then watches the last one for growth
sessions   holds each session in the store against what its title did
network    the soak of the link, which uses the next three
cable      a kit's network namespace, and a cable to it that can be made bad
kits       runs the title for each kit
gaps       holds a session's gaps against the steps that it lacks
"""
