"""Small programs that start others, for the tests of what a title's children inherit."""
from cli_support import compile_c
from harness import cli, paths

LAUNCHER = paths.BUILD / "bin" / "heapwire-run"
WAYS = ["system", "popen", "posix_spawn", "posix_spawnp", "fork", "vfork", "execvp", "fexecve", "cleared"]

# starter [nobody | unlinked] WAY PROGRAM: starts it in that way, and ends as it did.
STARTER = r"""
    #define _GNU_SOURCE
    #include <fcntl.h>
    #include <spawn.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/syscall.h>
    #include <sys/wait.h>
    #include <unistd.h>
    #define IS(way) (strcmp(argv[1], way) == 0)
    int main(int argc, char **argv) {
        free(malloc(100));
        if (IS("nobody") && (argv++, setgid(65534) || setuid(65534))) return 90;
        if (IS("unlinked") && (argv++, unlink(getenv("LD_PRELOAD")))) return 90;
        char **words = argv + 2;
        pid_t child;
        int status;
        if (IS("exec")) return execv(*words, words);
        if (IS("system")) return WEXITSTATUS(system(*words));
        if (IS("popen")) return WEXITSTATUS(pclose(popen(*words, "w")));
        if (IS("posix_spawn")) posix_spawn(&child, *words, NULL, NULL, words, environ);
        if (IS("posix_spawnp") || IS("execvp")) {
            char *folder = strdup(*words);
            *strrchr(folder, '/') = 0;
            setenv("PATH", folder, 1);
            *words = strrchr(*words, '/') + 1;
        }
        if (IS("posix_spawnp")) posix_spawnp(&child, *words, NULL, NULL, words, environ);
        if (IS("execvp") && !fork()) _exit(execvp(*words, words));
        if (IS("fork") && !fork()) _exit(execv(*words, words));
        if (IS("vfork") && !vfork()) _exit(execv(*words, words));
        if (IS("fexecve") && !fork()) _exit(fexecve(open(*words, O_RDONLY), words, environ));
        if (IS("cleared") && !fork()) _exit(execve(*words, words, (char *[]){NULL}));
        if (IS("directly") && !fork()) _exit(syscall(SYS_execve, *words, words, environ));
        return wait(&status) < 0 ? 91 : WEXITSTATUS(status);
    }"""

# Prints its environment as main() has it, and as the kernel does.
REPORTER = r"""
    #include <stdio.h>
    #include <stdlib.h>
    int main(int argc, char **argv, char **variables) {
        free(malloc(100));
        while (*variables) puts(*variables++);
        FILE *file = fopen("/proc/self/environ", "r");
        for (int c; (c = getc(file)) != EOF;) putchar(c ? c : '\n');
        puts("reported");
    }"""


def build_programs(folder):
    compile_c(folder / "starter", STARTER)
    compile_c(folder / "static_starter", STARTER, "-static")
    compile_c(folder / "reporter", REPORTER)
    compile_c(folder / "static_reporter", REPORTER, "-static")
    return folder


def script(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


def launcher(server, command=LAUNCHER):
    return cli.Heapwire((command,), **server.agent_env)


def recorded(heapwire):
    """The programs that have a session, oldest first."""
    return [session["program"] for session in sorted(heapwire.json("sessions")["sessions"], key=lambda s: s["id"])]
