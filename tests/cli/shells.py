"""Asks real shells what they would complete. Each function takes a script, a folder to work in, and the line so far."""
import os
import pty
import re
import select
import shlex
import subprocess

from harness import cli

BASH = r"""
PS1='ready> ' HISTFILE=
bind '"\C-a": insert-completions'
bind -x '"\C-b": printf "<<%s>>" "$READLINE_LINE"'
"""

ZSH = r"""
PS1='ready> '
autoload -U compinit && compinit -u -D
insert-all() { _main_complete; compstate[insert]=all }
show() { print -rn -- "<<$BUFFER>>" }
zle -C insert-all complete-word insert-all
zle -N show
bindkey -e '^A' insert-all '^B' show '^L' list-choices
"""


def _environment(folder, **more):
    path = f"{folder}/.bin:{os.environ['PATH']}"
    return cli.environment(HOME=folder / ".home", TERM="dumb", COLUMNS="500", PATH=path, **more)


def _type(command, folder, keys, **env):
    """What an interactive shell prints for these keys, of which the last is to show the line."""
    terminal, shell_end = pty.openpty()
    shell = subprocess.Popen(["setsid", "--ctty", *command], cwd=folder, env=_environment(folder, **env),
                             stdin=shell_end, stdout=shell_end, stderr=shell_end)
    os.close(shell_end)

    def read_until(text):
        seen = b""
        while text not in seen:
            assert select.select([terminal], [], [], 60)[0], seen
            seen += os.read(terminal, 1 << 16)
        return seen.decode()
    try:
        read_until(b"ready> ")
        os.write(terminal, keys.encode())
        return read_until(b">>")
    finally:
        shell.kill()
        shell.wait()
        os.close(terminal)


def _inserted(screen, line):
    """The words from the one under the cursor on, unless nothing was inserted."""
    after = re.search(r"<<(.*)>>", screen, re.S)[1]
    return [] if after == line else after[line.rindex(" ") + 1:].split()


def bash(script, folder, line):
    (folder / ".bashrc").write_text(f"{BASH}source {shlex.quote(str(script))}\n")
    return _inserted(_type(["bash", "--noprofile", "--rcfile", ".bashrc"], folder, f"{line}\x01\x02"), line)


def zsh_screen(script, folder, keys):
    (folder / ".zshrc").write_text(f"fpath=({shlex.quote(str(script.parent))} $fpath)\n{ZSH}")
    return _type(["zsh", "--no-globalrcs"], folder, f"{keys}\x02", ZDOTDIR=folder)


def zsh(script, folder, line):
    return [shlex.split(word)[0] for word in _inserted(zsh_screen(script, folder, f"{line}\x01"), line)]


def fish_rows(script, folder, line):
    """Each completion with its description."""
    done = subprocess.run(["fish", "--private", "-c", "source $argv[1]; complete -C $argv[2]", script, line],
                          cwd=folder, env=_environment(folder), capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return dict(row.partition("\t")[::2] for row in done.stdout.splitlines())


def fish(script, folder, line):
    return list(fish_rows(script, folder, line))
