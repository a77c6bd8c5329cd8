package table

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// Only the kernel's headers take part: the C library's disagree with them on
// termios, sigset_t and sigaction.
var kernelHeaders = strings.Fields(`
	asm/ioctls.h asm/prctl.h asm/signal.h asm/siginfo.h asm/sockios.h asm/stat.h asm/statfs.h asm/termios.h
	linux/capability.h linux/eventpoll.h linux/fcntl.h linux/fiemap.h linux/fs.h linux/if.h linux/if_tun.h
	linux/keyctl.h linux/mqueue.h linux/msg.h linux/nsfs.h linux/poll.h linux/prctl.h linux/ptrace.h linux/random.h
	linux/resource.h linux/sched/types.h linux/seccomp.h linux/sem.h linux/serial.h linux/shm.h linux/sockios.h
	linux/stat.h linux/sysinfo.h linux/time.h linux/times.h linux/timex.h linux/utsname.h`)

// The kernel's headers expect these from the C library.
const cPrelude = `
#define _SYS_SOCKET_H 1
#define _UNISTD_H 1
#define _SYS_TIME_H 1
typedef unsigned long size_t;
struct sockaddr { unsigned short family; char data[14]; };
int printf(const char *, ...);
`

func unavailable(t *testing.T, err error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(err)
	}
	t.Skip(err)
}

// evaluate runs C statements that print lines of the form "key=value".
func evaluate(t *testing.T, statements string) map[string]uint64 {
	t.Helper()
	cc, err := exec.LookPath("cc")
	if err != nil {
		unavailable(t, err)
	}
	source := cPrelude
	for _, header := range kernelHeaders {
		source += "#include <" + header + ">\n"
	}
	program := filepath.Join(t.TempDir(), "evaluate")
	compile := exec.Command(cc, "-x", "c", "-o", program, "-")
	compile.Stdin = strings.NewReader(source + "int main(void) {\n" + statements + "}\n")
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	output, err := exec.Command(program).Output()
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]uint64{}
	for line := range strings.Lines(string(output)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if values[key], err = strconv.ParseUint(value, 10, 64); err != nil {
			t.Fatal(err)
		}
	}
	return values
}

// goConstants returns the integer constants in files of golang.org/x/sys/unix.
func goConstants(t *testing.T, files ...string) map[string]uint64 {
	t.Helper()
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "golang.org/x/sys/unix").Output()
	if err != nil {
		unavailable(t, fmt.Errorf("find golang.org/x/sys: %w", err))
	}
	definition := regexp.MustCompile(`(?m)^\t(\w+) += (0x[0-9a-f]+|\d+)$`)
	constants := map[string]uint64{}
	for _, file := range files {
		source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), file))
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range definition.FindAllStringSubmatch(string(source), -1) {
			if constants[match[1]], err = strconv.ParseUint(match[2], 0, 64); err != nil {
				t.Fatal(err)
			}
		}
	}
	return constants
}

func TestEveryCallHasItsRow(t *testing.T) {
	numbers := goConstants(t, "zsysnum_linux_amd64.go")
	for constant, number := range numbers {
		want := strings.ToLower(strings.TrimPrefix(constant, "SYS_"))
		if got := Lookup(uint32(number)).Name; got != want {
			t.Errorf("call %d is %q, want %q", number, got, want)
		}
	}
	for number, call := range Calls {
		if _, ok := numbers["SYS_"+strings.ToUpper(call.Name)]; !ok && call.Support != Unknown {
			t.Errorf("call %d, %s, is not in golang.org/x/sys", number, call.Name)
		}
	}
}

func TestSizesAreTheKernels(t *testing.T) {
	var statements strings.Builder
	for _, spec := range allSpecs() {
		for _, arg := range spec.Args {
			if arg.Size != 0 {
				fmt.Fprintf(&statements, "printf(\"%[1]s=%%lu\\n\", sizeof(%[1]s));\n", arg.CType)
			}
		}
	}
	sizes := evaluate(t, statements.String())
	for name, spec := range allSpecs() {
		for i, arg := range spec.Args {
			if want := sizes[arg.CType]; uint64(arg.Size) != want {
				t.Errorf("%s: argument %d has %d bytes, but %s has %d", name, i, arg.Size, arg.CType, want)
			}
		}
	}
}

func TestSelectorsAreTheKernels(t *testing.T) {
	// The exported headers lack these, or may be older than they are.
	mayBeUndefined := regexp.MustCompile(`^(ARCH_|SYSLOG_|F_[GS]ETDELEG|F_\w+_QUERY|\d)`)

	var statements strings.Builder
	for _, call := range Calls {
		for _, variant := range call.Variants {
			if _, err := strconv.Atoi(variant.Name); err != nil {
				fmt.Fprintf(&statements, "#ifdef %[1]s\nprintf(\"%[1]s=%%u\\n\", (unsigned)%[1]s);\n#endif\n", variant.Name)
			}
		}
	}
	fromHeaders := evaluate(t, statements.String())
	fromGo := goConstants(t, "zerrors_linux.go", "zerrors_linux_amd64.go")
	for _, call := range Calls {
		for selector, variant := range call.Variants {
			want, ok := fromHeaders[variant.Name]
			if !ok {
				want, ok = fromGo[variant.Name]
			}
			switch {
			case ok && uint64(selector) != want:
				t.Errorf("%s is %#x, want %#x", variant.Name, selector, want)
			case !ok && !mayBeUndefined.MatchString(variant.Name):
				t.Errorf("%s is not defined", variant.Name)
			}
		}
	}
}
