package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// hindranceVariable makes the test binary hinder itself, run the checks and
// print them.
const hindranceVariable = "REPRISE_TEST_HINDRANCE"

// Each hindrance must fail one check, with a fitting remedy.
var hindrances = map[string]struct {
	apply         func() error
	check, remedy string
}{
	"dispatch denied": {
		denyWith(unix.SYS_PRCTL, 0, unix.PR_SET_SYSCALL_USER_DISPATCH, unix.EPERM),
		"Syscall User Dispatch", "A seccomp profile denies it: allow prctl",
	},
	"seccomp denied": {deny(unix.SYS_SECCOMP, unix.EPERM), "seccomp filters", "A seccomp profile denies it: allow seccomp"},
	"seccomp faked":  {deny(unix.SYS_SECCOMP, 0), "seccomp filters", "A seccomp profile may be hiding it"},
	"memfd denied":   {deny(unix.SYS_MEMFD_CREATE, unix.EPERM), "executable memfd", "A seccomp profile denies it: allow memfd_create"},
	"timers hidden":  {deny(unix.SYS_TIMER_CREATE, unix.ENOSYS), "thread CPU-time timers", "CONFIG_POSIX_TIMERS"},
	"pidfd hidden":   {deny(unix.SYS_PIDFD_OPEN, unix.ENOSYS), "pidfd_open", "denies it: allow pidfd_open.*the recorder polls"},
	"pagemap denied": {deny(unix.SYS_PREAD64, unix.EPERM), "/proc/self/pagemap", "denies it.*falls back to mincore"},
	"writable code denied": {
		denyWith(unix.SYS_MPROTECT, 2, readExecute|unix.PROT_WRITE, unix.EPERM),
		"patchable code", "A seccomp profile denies it: allow mprotect",
	},
	"MDWE": {
		func() error { return unix.Prctl(unix.PR_SET_MDWE, unix.PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0) },
		"patchable code", "PR_SET_MDWE",
	},
	"old kernel": {reportLinux26, "Linux 5.15 or later", "Upgrade to Linux 5.15"},
}

func deny(number uint32, errno unix.Errno) func() error {
	return func() error { return installFilter(failCall(number, errno), unix.SECCOMP_FILTER_FLAG_TSYNC) }
}

// denyWith denies a call only when one of its arguments has the given value.
func denyWith(number, argument, value uint32, errno unix.Errno) func() error {
	const argumentsOffset = 16 // in seccomp_data
	filter := append([]unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: argumentsOffset + 8*argument},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: value, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}, failCall(number, errno)...)
	return func() error { return installFilter(filter, unix.SECCOMP_FILTER_FLAG_TSYNC) }
}

func reportLinux26() error {
	const uname26 = 0x20000
	if _, _, errno := unix.Syscall(unix.SYS_PERSONALITY, uname26, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

const cannotHinder = 77 // an exit status

func TestMain(m *testing.M) {
	hindrance, ok := hindrances[os.Getenv(hindranceVariable)]
	if !ok {
		m.Run()
		return
	}
	runtime.LockOSThread()
	if err := hindrance.apply(); err != nil {
		log.Print(err)
		os.Exit(cannotHinder)
	}
	if err := json.NewEncoder(os.Stdout).Encode(Run(context.Background())); err != nil {
		log.Fatal(err)
	}
}

func TestHindranceFailsItsCheck(t *testing.T) {
	unhindered := Run(t.Context())
	for name, hindrance := range hindrances {
		t.Run(name, func(t *testing.T) {
			checks := runHindered(t, name)
			if !slices.ContainsFunc(checks, func(c Check) bool { return c.Name == hindrance.check }) {
				t.Fatalf("no check is named %s", hindrance.check)
			}
			for i, c := range checks {
				if c.Name != hindrance.check {
					if c.Status != unhindered[i].Status {
						t.Errorf("an unrelated check changed: %+v", c)
					}
				} else if c.Status != Missing || !regexp.MustCompile(hindrance.remedy).MatchString(c.Remedy) {
					t.Errorf("got %+v, want it missing with a remedy like %q", c, hindrance.remedy)
				}
			}
		})
	}
}

func runHindered(t *testing.T, name string) []Check {
	t.Helper()
	running, err := runningKernel()
	if name == "MDWE" && err == nil && running.before(version{6, 3}) && os.Getenv("CI") != "true" {
		t.Skip("MDWE does not exist before Linux 6.3")
	}
	child := exec.CommandContext(t.Context(), "/proc/self/exe")
	child.Env = append(os.Environ(), hindranceVariable+"="+name)
	output, err := child.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		if exit.ExitCode() == cannotHinder && os.Getenv("CI") != "true" {
			t.Skipf("cannot set this up: %s", exit.Stderr)
		}
		t.Fatalf("%v: %s", err, exit.Stderr)
	} else if err != nil {
		t.Fatal(err)
	}
	var checks []Check
	if err := json.Unmarshal(output, &checks); err != nil {
		t.Fatal(err)
	}
	return checks
}

// The project's other tests record and replay, so this machine has what they need.
func TestNeededFeaturesWork(t *testing.T) {
	for _, c := range Run(t.Context()) {
		if c.Needed != optional && c.Status != OK {
			t.Errorf("%+v", c)
		}
	}
}

func TestProbesLeaveNothingBehind(t *testing.T) {
	confinement := regexp.MustCompile(`(?m)^(NoNewPrivs|Seccomp).*$`)
	state := func() []string {
		status, statusErr := os.ReadFile("/proc/self/status")
		maps, mapsErr := os.ReadFile("/proc/self/maps")
		fds, fdsErr := os.ReadDir("/proc/self/fd")
		if err := errors.Join(statusErr, mapsErr, fdsErr); err != nil {
			t.Fatal(err)
		}
		timers, _ := os.ReadFile("/proc/self/timers") // Not every kernel has the file.
		facts := append(confinement.FindAllString(string(status), -1), string(timers))
		for _, fd := range fds {
			facts = append(facts, fd.Name())
		}
		for mapping := range strings.Lines(string(maps)) {
			if strings.Contains(mapping, "xp ") {
				facts = append(facts, mapping)
			}
		}
		return facts
	}
	before, parent := state(), os.Getppid()
	for range 20 {
		Run(t.Context())
		if os.Getppid() != parent {
			t.Fatal("the probe's seccomp filter is still in force")
		}
	}
	if after := state(); !slices.Equal(before, after) {
		t.Errorf("before: %q\nafter: %q", before, after)
	}
}

func TestExplanationsWithoutAFilter(t *testing.T) {
	for _, test := range []struct {
		option  string
		err     error
		running version
		status  Status
		remedy  string
	}{
		{"", unix.EINVAL, version{5, 4}, Missing, "The kernel lacks it: upgrade"},
		{"", unix.EINVAL, version{6, 1}, Missing, "The kernel lacks it despite its version"},
		{"CONFIG_X", unix.ENOSYS, version{6, 1}, Missing, "The kernel lacks it: use one built with CONFIG_X"},
		{"", unix.EACCES, version{6, 1}, Missing, "A security module denies it"},
		{"", unix.EMFILE, version{6, 1}, Untested, "Check the limits"},
	} {
		got := facility{"call", version{5, 11}, test.option}.explain(test.err, test.running, false)
		if got.Status != test.status || !strings.HasPrefix(got.Remedy, test.remedy) {
			t.Errorf("%v on %s: got %+v, want %s and %q", test.err, test.running, got, test.status, test.remedy)
		}
	}
}

func TestClockSources(t *testing.T) {
	for source, want := range map[string]Status{"tsc": OK, "kvm-clock": OK, "hpet": Missing, "acpi_pm": Missing} {
		if got := judgeClockSource(source).Status; got != want {
			t.Errorf("%s is %s, want %s", source, got, want)
		}
	}
}

func TestOldestKernel(t *testing.T) {
	for release, tooOld := range map[string]bool{
		"4.19.0": true, "5.4.0-150-generic": true, "5.14.21": true, "5.15.0-1051-aws": false, "6.1-rc2": false,
	} {
		if v, err := parseRelease(release); err != nil || v.before(oldestKernel) != tooOld {
			t.Errorf("%s is read as %s, %v", release, v, err)
		}
	}
}

func FuzzParseRelease(f *testing.F) {
	f.Add("6.1.0-18-amd64")
	f.Add("6.")
	f.Fuzz(func(t *testing.T, release string) {
		v, err := parseRelease(release)
		if err != nil {
			return
		}
		if again, err := parseRelease(v.String()); err != nil || again != v {
			t.Errorf("%q is read as %s, and that as %s, %v", release, v, again, err)
		}
	})
}
