linked_title(late_title late_title.c heapwire_agent)
linked_title(elusive_title elusive_title.c "")
