"""Builds, copies, saves and loads a game's state. Every object is a malloc with PYTHONMALLOC=malloc.

    python3 saves.py 300
"""
import copy
import json
import sys


def save_and_load(turn: int) -> int:
    units = [{"name": f"unit-{turn}-{i}", "position": [i * 0.5, turn * 1.5], "items": [str(i * k) for k in range(4)]}
             for i in range(200)]
    loaded = json.loads(json.dumps(copy.deepcopy(units)))
    return sum(len(unit["name"]) for unit in sorted(loaded, key=lambda unit: str(unit["items"])))


print(sum(save_and_load(turn) for turn in range(int(sys.argv[1]))))
