#include "launcher.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "freeze.h"
#include "link.h"

// As a shell has them.
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static noreturn void fail(const char *name, long error) {
    char text[PATH_SIZE + 128];
    char *end = append_text(text, "reprise: cannot start ");
    end = append_text(end, strlen(name) < PATH_SIZE ? name : "the command");
    if (error == -ENOENT)
        end = append_text(end, ": it, or its interpreter, is not found in this container");
    else
        end = append_number(append_text(end, ": it is not an executable program; errno "), -error);
    *end++ = '\n';
    sys(write, STDERR_FILENO, text, end - text);
    for (;;)
        sys(exit_group, error == -ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

static long check_executable(const char *path) {
    struct stat st;
    return sys(stat, path, &st) ?: S_ISREG(st.st_mode) ? sys(access, path, X_OK) : -EACCES;
}

static long find_program(char path[PATH_SIZE], const char *name, char **envp) {
    const char *folders = find_variable(envp, "PATH=") ?: DEFAULT_PATH;
    for (const char *s = name; *s; s++)
        if (*s == '/')
            folders = "";
    for (long error = -ENOENT;; folders++) {
        u64 length = 0;
        while (folders[length] && folders[length] != ':')
            length++;
        if (length + 1 + strlen(name) < PATH_SIZE) {
            memcpy(path, folders, length);
            append_text(append_text(path + length, length ? "/" : ""), name);
            long result = check_executable(path);
            if (result == 0)
                return 0;
            error = result == -EACCES ? result : error;
        }
        if (!*(folders += length))
            return error;
    }
}

static void start_stub(const int fds[2], const char *option, const char *path, char **argv,
                       char **envp) {
    u64 count = 0;
    while (envp[count])
        count++;
    long room = sys(mmap, NULL, (count + 2) * sizeof *envp, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (failed(room))
        return;
    char launch[PATH_SIZE + 64], **extended = memcpy((void *)room, envp, count * sizeof *envp);
    char *end = append_text(append_text(launch, LAUNCH_VARIABLE), option);
    append_text(append_text(append_number(end, fds[TREE_FD]), ",,,"), path);
    extended[count] = launch;
    sys(fcntl, fds[TREE_FD], F_SETFD, 0);
    sys(execveat, fds[IMAGE_FD], "", argv, extended, AT_EMPTY_PATH);
    sys(close, fds[TREE_FD]);
}

void launcher_run(char **argv, char **envp) {
    const char *option = argv[0] && argv[1] && equal(argv[1], FREEZE_OPTION) ? *++argv : "";
    if (!argv[0] || !*++argv)
        fail("a command with no name", -ENOENT);
    char path[PATH_SIZE];
    long error = find_program(path, argv[0], envp);
    if (error)
        fail(argv[0], error);
    int fds[2] = {NO_FD, NO_FD};
    if (link_join(fds)) {
        if (*option)
            freeze_prepare_launch(fds);
        start_stub(fds, option, path, argv, envp);
    }
    fail(argv[0], sys(execve, path, argv, envp));
}
