"""The sessions of one process are numbered in the order of its program images."""


def test_the_newest_session_is_the_program_that_was_execed_last(heapwire):
    for _ in range(10):
        heapwire("run", "--", "env", "sh", "-c", "exec true")
    programs = [session["program"] for session in heapwire.json("sessions")["sessions"]]
    assert (programs[0::3], programs[2::3]) == (["env"] * 10, ["true"] * 10)
