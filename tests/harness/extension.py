"""Opens a session file in Python's sqlite3, with heapwire's loadable extension."""
import contextlib
import sqlite3

from harness import paths

LIBRARY = paths.BUILD / "lib" / "heapwire_sql.so"


@contextlib.contextmanager
def connect(path):
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        db.enable_load_extension(True)
        db.load_extension(str(LIBRARY))
        yield db
